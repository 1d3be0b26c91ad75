#include "cdi/spec.h"

/* The driver's fixed table of capability minors, as /proc/driver/nvidia-caps/mig-minors lists it. */
#define CAPABILITY_CONFIG 1
#define CAPABILITY_MONITOR 2
#define CAPABILITY_FIRST_SLICE 3
#define CAPABILITIES_PER_SLICE 9
#define CAPABILITIES_PER_CARD 135

/* Takes the place of CONTAINER_LIBRARY_DIR when the hook runs. CUDA's images have that directory in
 * LD_LIBRARY_PATH, where the host's libcuda would outrank the newer one that the hook puts in ld.so.cache. */
#define HOOK_LIBRARY_DIR "/usr/lib/nvidia-host"

static json_t *list_of(json_t *edits, const char *key)
{
    return json_ensure(edits, key, json_array());
}

/* With a type and numbers, a runtime makes the node itself, and the host need not have it. */
static void edit_node(json_t *edits, const struct device_node *node)
{
    json_t *nodes = list_of(edits, "deviceNodes");

    JSON_FOREACH(present, nodes)
        if (streq(json_string_at(present, "path"), node->path))
            return;

    json_t *entry = json_build("{s:s, s:s, s:i, s:i}", "path", node->path, "type", "c", "major",
                               (int)node->major, "minor", (int)node->minor);

    if (node->host_path && !streq(node->host_path, node->path))
        json_object_set_new(entry, "hostPath", json_from_text(node->host_path));
    json_array_append_new(nodes, entry);
}

static void edit_numbered_node(json_t *edits, const struct driver_files *files, const char *prefix,
                               unsigned major, unsigned minor)
{
    CLEANUP_FREE char *name = xasprintf("%s%u", prefix, minor);
    CLEANUP(device_node_clear) struct device_node node = driver_files_node(files, name, major, minor);

    edit_node(edits, &node);
}

static void edit_capability(json_t *edits, const struct driver_files *files, unsigned minor)
{
    if (files->capability_major)
        edit_numbered_node(edits, files, "nvidia-caps/nvidia-cap", files->capability_major, minor);
}

static void edit_hook(json_t *edits, const char *hook, const char *verb, const char *option,
                      const char *value)
{
    json_array_append_new(list_of(edits, "hooks"),
                          json_build("{s:s, s:o, s:[s, s, s, s]}", "hookName", "createContainer", "path",
                                     json_from_text(hook), "args", "nvidia-cdi-hook", verb, option, value));
}

json_t *cdi_spec_new(const char *kind, const struct driver_files *files, const char *hook)
{
    const char *library_dir = hook ? HOOK_LIBRARY_DIR : CONTAINER_LIBRARY_DIR;
    json_t *edits = json_object();

    VEC_FOREACH(node, &files->common_nodes)
        edit_node(edits, node);
    VEC_FOREACH(mount, &files->mounts) {
        const char *rest = after_prefix(mount->container_path, CONTAINER_LIBRARY_DIR);
        CLEANUP_FREE char *path =
            rest ? xasprintf("%s%s", library_dir, rest) : xstrdup(mount->container_path);

        cdi_edit_mount(edits, mount->host_path, path, mount->mode);
    }

    /* CUDA's images say "all", at which NVIDIA's runtime would add every card. */
    cdi_edit_env(edits, "NVIDIA_VISIBLE_DEVICES", "void");
    /* Triton would ask `ldconfig -p`, which knows nothing of mounts. */
    cdi_edit_env(edits, "TRITON_LIBCUDA_PATH", "%s", library_dir);

    if (hook) {
        edit_hook(edits, hook, "enable-cuda-compat", "--host-driver-version", files->version);
        edit_hook(edits, hook, "update-ldcache", "--folder", library_dir);
    }
    return json_build("{s:s, s:s, s:[], s:o}", "cdiVersion", "0.5.0", "kind", kind, "devices",
                      "containerEdits", edits);
}

json_t *cdi_spec_add_device(json_t *spec, const char *name)
{
    json_t *edits = json_object();

    json_array_append_new(json_object_get(spec, "devices"),
                          json_build("{s:o, s:o}", "name", json_from_text(name), "containerEdits", edits));
    return edits;
}

void cdi_edit_card(json_t *edits, const struct driver_files *files, const struct card *card)
{
    edit_numbered_node(edits, files, "nvidia", NVIDIA_MAJOR, card->minor);
}

void cdi_edit_graphics(json_t *edits, const struct driver_files *files, const struct card *card)
{
    VEC_FOREACH(drm, &files->drm_nodes)
        if (streq(drm->pci_bus_id, card->pci_bus_id))
            edit_node(edits, &drm->node);
}

void cdi_edit_slice(json_t *edits, const struct driver_files *files, const struct card *card,
                    const struct slice *slice, const struct compute_instance *instance)
{
    unsigned minor =
        CAPABILITY_FIRST_SLICE + CAPABILITIES_PER_CARD * card->minor + CAPABILITIES_PER_SLICE * slice->id;

    cdi_edit_card(edits, files, card);
    edit_capability(edits, files, minor);
    edit_capability(edits, files, minor + 1 + instance->id);
}

void cdi_edit_mig_access(json_t *edits, const struct driver_files *files, bool configure)
{
    if (configure)
        edit_capability(edits, files, CAPABILITY_CONFIG);
    edit_capability(edits, files, CAPABILITY_MONITOR);
}

void cdi_edit_runtime_hook(json_t *edits, const strings *command)
{
    json_array_append_new(list_of(edits, "hooks"),
                          json_build("{s:s, s:o, s:o}", "hookName", "createRuntime", "path",
                                     json_from_text(command->items[0]), "args", json_from_strings(command)));
}

void cdi_edit_env(json_t *edits, const char *name, const char *format, ...)
{
    CLEANUP(text_clear) struct text setting = {0};
    va_list args;

    text_add(&setting, "%s=", name);
    va_start(args, format);
    text_vadd(&setting, format, args);
    va_end(args);
    json_array_append_new(list_of(edits, "env"), json_from_text(setting.data));
}

void cdi_edit_mount(json_t *edits, const char *host_path, const char *container_path, enum mount_mode mode)
{
    static const char *const options[] = {
        [MOUNT_READ_ONLY] = "ro", [MOUNT_WRITABLE] = "rw", [MOUNT_SOCKET] = "noexec"};

    json_array_append_new(list_of(edits, "mounts"),
                          json_build("{s:o, s:o, s:[s, s, s, s, s]}", "hostPath", json_from_text(host_path),
                                     "containerPath", json_from_text(container_path), "options",
                                     options[mode], "nosuid", "nodev", "rbind", "rprivate"));
}
