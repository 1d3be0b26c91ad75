#include "node/control/policy_source.h"

#include "base/file.h"
#include "base/log.h"
#include "core/device_plugin/policy_check.h"
#include "core/policy/labels.h"
#include "core/policy/share_warnings.h"
#include "node/control/warning_set.h"
#include "node/state/store.h"

#define POLL_MS 1000
#define FILE_LIMIT (1 << 20)
#define POLICY_FILE "policy"

/* A file as it was last read. With a NULL path, none is asked for. */
struct source_file {
    char *path;
    char *key; /* that the node's label names, in case the file is a whole ConfigMap */
    char *text;
    char *problem; /* in place of the text */
};

static const struct field file_fields[] = {
    FIELD(struct source_file, path, "path"),
    FIELD(struct source_file, key, "key"),
    FIELD(struct source_file, text, "text"),
    {0},
};

struct policy_source {
    const struct node_env *env;
    const struct node_object *object;
    struct timer *poll;
    struct source_file policy, layouts, last_good;
    bool has_last_good;
    struct warning_set policy_errors, layout_errors, warnings;
};

/* Returns whether anything differs from before. */
static bool reread(struct source_file *file, const char *path)
{
    CLEANUP(text_clear) struct text content = {0};
    ERROR(err);

    if (path && file_read(path, FILE_LIMIT, &content, &err) == 0 && content.data &&
        strlen(content.data) != content.length)
        error_format(&err, 0, "%s has NUL bytes\n  save it as UTF-8", path);

    const char *text = err.message ? NULL : content.data ? content.data : "";
    bool changed = !streq(file->path, path) || !streq(file->text, text) || !streq(file->problem, err.message);

    replace_string(&file->path, path);
    replace_string(&file->text, text);
    replace_string(&file->problem, err.message);
    return changed;
}

/* The label picks a file of the policy directory, so its value must be a plain file name. */
static bool reread_all(struct policy_source *source)
{
    const struct node_options *options = source->env->options;
    const char *name = node_object_label(source->object, POLICY_LABEL);
    CLEANUP_FREE char *picked =
        options->policy_dir && name && is_plain_name(name) ? path_join(options->policy_dir, name) : NULL;
    bool changed = reread(&source->policy, picked ? picked : options->policy);

    replace_string(&source->policy.key, name);
    return reread(&source->layouts, options->mig_config) || changed;
}

static void on_poll(void *context)
{
    struct policy_source *source = context;

    if (reread_all(source))
        trigger_now(source->env->reconcile);
    timer_set(source->poll, POLL_MS);
}

struct policy_source *policy_source_new(const struct node_env *env, const struct node_object *object)
{
    struct policy_source *source = NEW(struct policy_source, .env = env, .object = object);

    source->has_last_good =
        store_read(env->store, STORE_DURABLE, POLICY_FILE, file_fields, &source->last_good);
    source->poll = timer_new(env->loop, on_poll, source);
    timer_set(source->poll, POLL_MS);
    return source;
}

static void source_file_clear(struct source_file *file)
{
    fields_clear(file_fields, file);
    free(file->problem);
}

void policy_source_free(struct policy_source *source)
{
    if (!source)
        return;
    timer_free(source->poll);
    source_file_clear(&source->policy);
    source_file_clear(&source->layouts);
    source_file_clear(&source->last_good);
    warning_set_clear(&source->policy_errors);
    warning_set_clear(&source->layout_errors);
    warning_set_clear(&source->warnings);
    free(source);
}

static int decide_with_file(const struct policy_source *source, const struct source_file *file,
                            const struct mig_choice *choice, const struct inventory *inventory,
                            struct decisions *out, struct error *err)
{
    CLEANUP(policy_freep) struct policy *policy = NULL;
    CLEANUP(decisions_clear) struct decisions decisions = {0};

    if (file->problem)
        return error_set(err, "%s", file->problem);
    if (file->path &&
        policy_parse_key(file->path, file->key, file->text, strlen(file->text), &policy, err) < 0)
        return -1;
    if (policy_decide(policy, choice, inventory, &decisions, err) < 0 ||
        (source->env->options->device_plugin && device_plugin_check_policy(inventory, &decisions, err) < 0))
        return -1;
    decisions_clear(out);
    *out = TAKE(decisions);
    return 0;
}

static int decide_with_layout(const struct policy_source *source, const char *name,
                              const struct inventory *inventory, struct decisions *out, struct error *err)
{
    const struct source_file *layouts = &source->layouts;
    CLEANUP(mig_configs_freep) struct mig_configs *file = NULL;

    if (layouts->problem)
        return error_set(err, "%s", layouts->problem);
    if (layouts->path &&
        mig_configs_parse(layouts->path, layouts->text, strlen(layouts->text), &file, err) < 0)
        return -1;
    return decide_with_file(source, &source->last_good, &(struct mig_choice){name, file}, inventory, out,
                            err);
}

static void save_last_good(struct policy_source *source)
{
    struct source_file *good = &source->last_good;
    ERROR(err);

    if (source->has_last_good && streq(good->path, source->policy.path) &&
        streq(good->key, source->policy.key) && streq(good->text, source->policy.text))
        return;
    source->has_last_good = true;
    replace_string(&good->path, source->policy.path);
    replace_string(&good->key, source->policy.key);
    replace_string(&good->text, source->policy.text);
    log_info("the policy is now %s", good->path ? good->path : "the default one");
    if (store_write(source->env->store, STORE_DURABLE, POLICY_FILE, file_fields, good, &err) < 0)
        log_error("%s", err.message);
}

enum policy_outcome policy_source_decide(struct policy_source *source, const struct inventory *inventory,
                                         bool overlap, struct decisions *out)
{
    const char *layout = node_object_label(source->object, MIG_CONFIG_LABEL);
    CLEANUP(strings_clear) strings policy_errors = {0}, layout_errors = {0};
    ERROR(err);
    ERROR(ignored);

    reread_all(source);

    bool decided = decide_with_file(source, &source->policy, NULL, inventory, out, &err) == 0;

    if (decided) {
        save_last_good(source);
    } else {
        decided = source->has_last_good &&
                  decide_with_file(source, &source->last_good, NULL, inventory, out, &ignored) == 0;
        strings_add(&policy_errors, "%s%s",
                    decided ? "the last good policy stays in force: "
                            : "no card's offers change until the policy is fixed: ",
                    err.message);
    }

    enum policy_outcome outcome = decided ? POLICY_APPLIED : POLICY_INVALID;

    if (decided && layout && *layout && decide_with_layout(source, layout, inventory, out, &err) < 0) {
        strings_add(&layout_errors, "the label " MIG_CONFIG_LABEL " cannot be met: %s", err.message);
        outcome = POLICY_WITHOUT_LAYOUT;
    }
    warn_of_unusable_shares(out, inventory, overlap);
    warning_set_update(&source->policy_errors, source->env, "PolicyInvalid", &policy_errors);
    warning_set_update(&source->layout_errors, source->env, "MigConfigInvalid", &layout_errors);
    warning_set_update(&source->warnings, source->env, "PolicyWarning", &out->warnings);
    return outcome;
}
