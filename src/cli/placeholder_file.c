#include "cli/placeholder_file.h"

#include "base/file.h"
#include "base/quantity.h"
#include "cli/preview.h"
#include "core/cluster/placeholder_pod.h"
#include "core/cluster/trimmed_objects.h"
#include "core/dra/node_template.h"
#include "core/policy/config_file.h"

#define KIND_NAME_MAX 36
#define DEFAULT_MAX 10
#define DEFAULT_SETTLE_S 15 /* The scheduler's longest back-off is 10 s. */

static const struct key taint_keys[] = {
    {.name = "key", .required = true},
    {.name = "value"},
    {.name = "effect",
     .required = true,
     .choices = (const char *const[]){"NoSchedule", "PreferNoSchedule", "NoExecute", NULL}},
    {0},
};

static const struct key kind_keys[] = {
    {.name = "name", .required = true},
    {.name = "gpus"},
    {.name = "plan"},
    {.name = "policy"},
    {.name = "migConfig"},
    {.name = "migFile"},
    {.name = "mig", .type = VALUE_BOOL},
    {.name = "driverVersion"},
    {.name = "most", .type = VALUE_NUMBER},
    {.name = "labels", .type = VALUE_OTHER},
    {.name = "allocatable", .type = VALUE_OTHER},
    {.name = "taints", .type = VALUE_MAPS, .keys = taint_keys},
    {.name = "pod", .type = VALUE_OTHER, .required = true},
    {0},
};

static const struct key file_keys[] = {
    {.name = "version", .required = true, .choices = (const char *const[]){"gpucarve.io/v1", NULL}},
    {.name = "settleSeconds", .type = VALUE_NUMBER},
    {.name = "nodes", .type = VALUE_MAPS, .required = true, .keys = kind_keys},
    {0},
};

/* Adds a map of scalars to `out`, as text. `map` may be NULL. */
static int read_texts(const struct yaml *map, json_t *out, struct error *err)
{
    if (!map)
        return 0;
    if (map->kind != YAML_MAP)
        return error_set(err, "\"%s\" must be a map", map->key);
    VEC_FOREACH(entry, &map->children) {
        if (entry->kind != YAML_SCALAR)
            return error_set(err, "\"%s\" under \"%s\" needs a plain value", entry->key, map->key);
        json_object_set_new(out, entry->key, json_from_text(entry->text));
    }
    return 0;
}

static int read_allocatable(const struct yaml *map, struct node_kind *kind, struct error *err)
{
    struct quantity ignored;
    const char *name;
    json_t *amount;

    if (read_texts(map, kind->allocatable, err) < 0)
        return -1;
    json_object_foreach(kind->allocatable, name, amount)
        if (quantity_parse(json_string_value(amount), &ignored, err) < 0)
            return error_wrap(err, "allocatable %s", name);
    return 0;
}

/* Gives the kind its cards, and the labels that gpucarve will write. */
static int read_cards(const struct yaml *entry, struct node_kind *kind, struct error *err)
{
    CLEANUP(preview_clear) struct preview preview = {0};
    struct preview_options options = {.gpus = config_text(entry, "gpus"),
                                      .plan_file = config_text(entry, "plan"),
                                      .policy = config_text(entry, "policy"),
                                      .mig_config = config_text(entry, "migConfig"),
                                      .mig_file = config_text(entry, "migFile"),
                                      .mig_on = config_bool(entry, "mig", false),
                                      .driver_version = config_text(entry, "driverVersion")};

    if (!options.gpus == !options.plan_file)
        return error_set(err, "it needs either \"gpus\", as in \"gpus: h100-80gb:8\", or \"plan\"");
    if (preview_make(&options, &preview, err) < 0)
        return -1;

    json_t *trimmed = json_array();

    preview_add_resource_slices(&preview, kind->name, trimmed);
    kind->snapshot = snapshot_make((struct snapshot_objects){.resource_slices = trimmed});
    json_object_update_new(json_at(kind->node, "labels"), preview_labels(&preview));
    return snapshot_card_count(&kind->snapshot) ? 0 : error_set(err, "its policy offers none of its cards");
}

static int read_kind(const struct yaml *entry, const node_kinds *all, struct node_kind *kind,
                     struct error *err)
{
    struct config_items taints = config_one_or_many(yaml_get(entry, "taints"));

    *kind = (struct node_kind){
        .name = xstrdup(config_text(entry, "name")),
        .most = yaml_get(entry, "most") ? config_number(entry, "most") : DEFAULT_MAX,
        .pod = yaml_to_json(yaml_get(entry, "pod")),
        .node = json_build("{s:{s:s},s:[]}", "labels", "kubernetes.io/os", "linux", "taints"),
        .allocatable = json_build("{s:s}", "pods", "110"),
    };
    if (!is_object_name(kind->name) || strlen(kind->name) > KIND_NAME_MAX)
        return error_set(err, "its name must be up to %d lower-case letters, digits and \"-\"",
                         KIND_NAME_MAX);
    for (const struct node_kind *other = all->items; other < kind; other++)
        if (streq(other->name, kind->name))
            return error_set(err, "an earlier one has that name");
    if (placeholder_check_template(kind->pod, err) < 0 || read_cards(entry, kind, err) < 0 ||
        read_texts(yaml_get(entry, "labels"), json_at(kind->node, "labels"), err) < 0 ||
        read_allocatable(yaml_get(entry, "allocatable"), kind, err) < 0)
        return -1;
    json_object_update(json_at(kind->node, "labels"), json_at(kind->pod, "spec.nodeSelector"));
    VEC_FOREACH(taint, &taints)
        json_array_append_new(json_at(kind->node, "taints"),
                              json_build("{s:s,s:s*,s:s}", "key", config_text(taint, "key"), "value",
                                         config_text(taint, "value"), "effect",
                                         config_text(taint, "effect")));
    return 0;
}

int placeholder_file_read(const char *path, struct placeholder_options *out, struct error *err)
{
    CLEANUP(text_clear) struct text file = {0};
    CLEANUP(config_clear) struct config_file config = {0};

    if (file_read(path, YAML_BYTES_MAX, &file, err) < 0 ||
        config_open(path, NULL, file.data, file.length, &config, err) < 0 ||
        config_check(&config, file_keys, err) < 0)
        return -1;

    struct config_items entries = config_one_or_many(yaml_get(&config.root, "nodes"));
    unsigned settle_s = config_number(&config.root, "settleSeconds");

    out->settle_ms = 1000 * (int64_t)(settle_s ? settle_s : DEFAULT_SETTLE_S);
    VEC_FOREACH(entry, &entries)
        if (read_kind(entry, &out->kinds, VEC_PUSH(&out->kinds, {0}), err) < 0)
            return error_wrap(err, "%s:%u: the node \"%s\"", path, entry->line, config_text(entry, "name"));
    return out->kinds.count ? 0 : error_set(err, "%s lists no kind of node under \"nodes\"", path);
}
