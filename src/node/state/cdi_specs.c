#include "node/state/cdi_specs.h"

#include "base/file.h"
#include "base/log.h"
#include "cdi/spec.h"
#include "gpu/device_nodes.h"
#include "gpu/driver_search.h"
#include "node/state/cdi_devices.h"
#include "node/state/hook_files.h"
#include "node/state/store.h"

#define PREFIX "gpucarve-claim-"
#define SUFFIX ".json"
#define SPEC_LIMIT (16 << 20)

struct cdi_specs {
    struct node_state *node;
    struct driver_files files;
    unsigned policy_gpudirect;
    char *common;    /* the text of a spec for those files, up to its devices */
    json_t *written; /* by UID, what each spec was made from */
};

int cdi_specs_new(struct node_state *node, struct cdi_specs **out, struct error *err)
{
    if (directory_make(node->env->options->cdi_dir, 0755, err) < 0)
        return -1;
    remove_temporary_files(node->env->options->cdi_dir, PREFIX);
    *out = NEW(struct cdi_specs, .node = node, .written = json_object());
    return 0;
}

void cdi_specs_free(struct cdi_specs *specs)
{
    if (!specs)
        return;
    driver_files_clear(&specs->files);
    json_decref(specs->written);
    free(specs->common);
    free(specs);
}

/* The driver's dozens of mounts are the same in every spec, and printing them would be most of the work of a
 * prepare. So they are printed once. */
static char *print_common(const struct cdi_specs *specs)
{
    json_auto_t *spec = cdi_spec_new(CDI_CLAIM_KIND, &specs->files, specs->node->env->options->hook);

    json_object_del(spec, "devices");

    char *text = json_print(spec);

    *strrchr(text, '}') = '\0';
    return text;
}

int cdi_specs_find_driver_files(struct cdi_specs *specs, const char *version, struct error *err)
{
    const struct driver_root *root = &specs->node->env->options->root;
    unsigned gpudirect = specs->node->env->options->gpudirect | specs->policy_gpudirect;
    struct driver_files found = {0};

    if (streq(specs->files.version, version) && specs->files.gpudirect == gpudirect &&
        driver_files_current(root, &specs->files))
        return 0;
    load_uvm_if_missing(root->path);
    if (driver_files_find(root, version, gpudirect, &found, err) < 0)
        return -1;
    driver_files_clear(&specs->files);
    specs->files = found;
    free(specs->common);
    specs->common = print_common(specs);
    json_object_clear(specs->written);
    return 0;
}

void cdi_specs_set_gpudirect(struct cdi_specs *specs, unsigned from_policy)
{
    specs->policy_gpudirect = from_policy;
}

static int find_files(struct cdi_specs *specs, struct error *err)
{
    const struct node_state *node = specs->node;

    if (node->driver.failure || !node->history.driver_version)
        return error_set(err, "there is no working driver: %s",
                         node->driver.failure ? node->driver.failure : "none was found yet");
    return cdi_specs_find_driver_files(specs, node->history.driver_version, err);
}

static char *path_of(const struct cdi_specs *specs, const char *uid)
{
    return xasprintf("%s/" PREFIX "%s" SUFFIX, specs->node->env->options->cdi_dir, uid);
}

static int write_spec(struct cdi_specs *specs, const struct grant *grant, struct error *err)
{
    CLEANUP_FREE char *path = path_of(specs, grant->uid);
    json_auto_t *inputs = cdi_device_inputs(specs->node, grant);
    bool exists = path_exists(path);

    if (!inputs)
        return error_set(err, "one of its pieces is not on its card");
    if (exists && json_equal(inputs, json_object_get(specs->written, grant->uid)))
        return 0;

    json_auto_t *spec = json_build("{s:[]}", "devices");
    CLEANUP(text_clear) struct text before = {0};
    ERROR(unreadable);

    cdi_add_devices(spec, specs->node, &specs->files, grant);

    CLEANUP_FREE char *devices = json_print(json_at(spec, "devices"));
    CLEANUP_FREE char *text = xasprintf("%s,\"devices\":%s}", specs->common, devices);

    if (exists)
        file_read(path, SPEC_LIMIT, &before, &unreadable);
    else if (directory_make(specs->node->env->options->cdi_dir, 0755, err) < 0)
        return -1;
    if (!streq(before.data, text) && file_replace(path, text, 0644, FILE_VOLATILE, err) < 0)
        return -1;
    json_object_set(specs->written, grant->uid, inputs);
    return 0;
}

int cdi_specs_write(struct cdi_specs *specs, const struct grant *grant, struct error *err)
{
    /* The card may have shown only just now that it can limit a cgroup, on leaving MIG mode. */
    if (hook_files_update(specs->node))
        trigger_now(specs->node->env->reconcile);
    if (find_files(specs, err) < 0 || write_spec(specs, grant, err) < 0)
        return error_wrap(err, "cannot write the CDI spec");
    return 0;
}

char *cdi_specs_read(const struct cdi_specs *specs, const char *uid)
{
    CLEANUP_FREE char *path = path_of(specs, uid);
    CLEANUP(text_clear) struct text spec = {0};
    ERROR(unreadable);

    return file_read(path, SPEC_LIMIT, &spec, &unreadable) == 0 ? TAKE(spec.data) : NULL;
}

int cdi_specs_remove(struct cdi_specs *specs, const char *uid, struct error *err)
{
    CLEANUP_FREE char *path = path_of(specs, uid);

    json_object_del(specs->written, uid);
    return is_plain_name(uid) ? file_remove(path, err) : 0;
}

void cdi_specs_refresh(struct cdi_specs *specs)
{
    ERROR(err);

    if (!specs->node->grants.list.count || find_files(specs, &err) < 0)
        return;
    VEC_FOREACH(grant, &specs->node->grants.list) {
        json_auto_t *inputs = cdi_device_inputs(specs->node, *grant);

        if (inputs && write_spec(specs, *grant, &err) < 0)
            log_warning("cannot refresh the CDI spec of claim %s: %s", (*grant)->uid, err.message);
    }
}

strings cdi_specs_list(const struct cdi_specs *specs)
{
    CLEANUP(strings_clear) strings files = {0};
    strings uids = {0};
    ERROR(err);

    if (directory_list(specs->node->env->options->cdi_dir, &files, &err) < 0)
        log_error("%s", err.message);
    VEC_FOREACH(file, &files) {
        const char *rest = after_prefix(*file, PREFIX);

        if (rest && has_suffix(rest, SUFFIX))
            VEC_PUSH(&uids, xstrndup(rest, strlen(rest) - strlen(SUFFIX)));
    }
    return uids;
}
