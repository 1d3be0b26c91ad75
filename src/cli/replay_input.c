#include "cli/replay_input.h"

#include "base/csv_table.h"
#include "base/format.h"
#include "cli/object_file.h"
#include "cli/preview.h"
#include "core/admission/pod_edit.h"
#include "core/api/pod.h"
#include "core/card/models.h"
#include "core/card/product_glob.h"
#include "core/cluster/trimmed_objects.h"
#include "core/planner/objects.h"
#include "core/replay/registered_cards.h"
#include "core/replay/trace.h"

#include <stdio.h>

#define WARNINGS_SHOWN 10
/* Stands in for a model that gpucarve does not know: a card that is shared by MPS. */
#define PLAIN_MODEL "t4"

static int read_rows(const char *text, size_t length, const char *placement, json_t *objects,
                     struct error *err)
{
    json_auto_t *rows = NULL;

    if (csv_table_parse(text, length, &rows, err) < 0)
        return -1;
    JSON_FOREACH(row, rows) {
        json_t *object;

        if ((placement ? trace_pod(row, placement, &object, err) : trace_node(row, &object, err)) < 0)
            return error_wrap(err, "row %" JSON_INTEGER_FORMAT, json_integer_at(row, "#row"));
        json_array_append_new(objects, object);
    }
    return 0;
}

/* Adds the file's objects to an array. `placement` is NULL for a file of nodes. */
static int read_objects(const char *path, const char *placement, json_t *objects, struct error *err)
{
    CLEANUP(text_clear) struct text file = {0};

    if (object_file_read(path, &file, err) < 0)
        return -1;

    const char *start = file.data + strspn(file.data, " \t\r\n");

    if (*start == '{' || after_prefix(start, "apiVersion:") || after_prefix(start, "kind:") ||
        after_prefix(start, "---"))
        return object_file_parse(path, &file, objects, err);
    return read_rows(file.data, file.length, placement, objects, err) < 0 ? error_wrap(err, "%s", path) : 0;
}

/* An object with no kind is taken to be what the file is for. */
static bool is_kind(const json_t *object, const char *kind)
{
    const char *own = json_string_at(object, "kind");

    return json_string_at(object, "metadata.name") && (!own || !*own || streq(own, kind));
}

static const char *label_of(const json_t *node, const char *key)
{
    return json_string_value(json_object_get(json_at(node, "metadata.labels"), key));
}

/* The known model with the longest name that the label contains, or NULL. The label may end in "-SHARED". */
static char *model_of_label(const char *label)
{
    CLEANUP(strings_clear) strings names = models_names();
    const char *best = NULL;
    size_t best_length = 0;

    VEC_FOREACH(name, &names) {
        CLEANUP(inventory_clear) struct inventory inventory = {0};
        ERROR(ignored);

        if (models_inventory(*name, &inventory, &ignored) == 0 &&
            product_matches(inventory.cards.items->product, label) &&
            strlen(inventory.cards.items->product) > best_length) {
            best = *name;
            best_length = strlen(inventory.cards.items->product);
        }
    }
    return xstrdup(best);
}

struct node_reader {
    const char *policy;
    json_t *resource_slices;
    json_t *by_cards; /* the ResourceSlices of a first node with such cards, since making them is slow */
    strings *warnings;
};

static int make_offers(struct node_reader *reader, const json_t *node, uint64_t count, json_t *out,
                       struct error *err)
{
    const char *traced = object_annotation(node, TRACE_MODEL_ANNOTATION),
               *label = label_of(node, RESOURCE_GPU ".product");
    CLEANUP_FREE char *model = traced ? NULL : model_of_label(label);
    CLEANUP_FREE char *gpus = xasprintf("%s:%u", model ? model : PLAIN_MODEL, (unsigned)count);
    struct preview_options options = {.gpus = gpus, .policy = reader->policy};
    CLEANUP(preview_clear) struct preview preview = {0};

    if (!model) {
        options.product = traced ? traced : label ? label : "unknown";
        parse_unsigned(label_of(node, RESOURCE_GPU ".memory"), UINT32_MAX, &options.memory_mib);
    }
    if (preview_make(&options, &preview, err) < 0)
        return -1;
    if (!model && !traced)
        strings_add(reader->warnings,
                    "the model \"%.60s\" of %s is not known; it is taken as a card of %u MiB without MIG",
                    options.product, json_string_at(node, "metadata.name"),
                    (unsigned)preview.inventory.cards.items->memory_mib);
    preview_add_resource_slices(&preview, "any", out);
    return 0;
}

static int add_offers(struct node_reader *reader, const json_t *node, struct error *err)
{
    const char *count_text = label_of(node, RESOURCE_GPU ".count");
    uint64_t count = 0;

    if (!count_text)
        count_text = json_string_value(json_object_get(json_at(node, "status.allocatable"), RESOURCE_GPU));
    if (count_text && !parse_unsigned(count_text, MODELS_CARDS_MAX, &count))
        return error_set(err, "it has \"%.20s\" cards, and can have up to %d", count_text, MODELS_CARDS_MAX);
    if (!count)
        return 0;

    json_auto_t *cards =
        json_build("[I,s?,s?,s?]", (json_int_t)count, object_annotation(node, TRACE_MODEL_ANNOTATION),
                   label_of(node, RESOURCE_GPU ".product"), label_of(node, RESOURCE_GPU ".memory"));
    CLEANUP_FREE char *key = json_print(cards);

    if (!json_object_get(reader->by_cards, key) &&
        make_offers(reader, node, count, json_ensure(reader->by_cards, key, json_array()), err) < 0)
        return -1;
    JSON_FOREACH(first, json_object_get(reader->by_cards, key)) {
        json_t *copy = json_copy(first);

        json_object_set(copy, "pool", json_at(node, "metadata.name"));
        json_array_append_new(reader->resource_slices, copy);
    }
    return 0;
}

int replay_take_nodes(json_t *objects, const char *source, const char *policy, struct replay *replay,
                      strings *warnings, struct error *err)
{
    json_auto_t *resource_slices = json_array(), *by_cards = json_object(), *published = json_object();
    struct node_reader reader = {policy, resource_slices, by_cards, warnings};

    JSON_FOREACH(object, objects) {
        json_auto_t *trimmed = is_kind(object, "ResourceSlice") ? trim_resource_slice(object) : NULL;

        if (json_object_size(json_at(trimmed, "cards")))
            json_object_set_new(published, json_string_at(trimmed, "pool"), json_true());
    }
    replay->nodes = json_object();
    JSON_FOREACH(object, objects) {
        const char *name = json_string_at(object, "metadata.name");

        if (json_object_get(published, json_string_at(object, "spec.pool.name")))
            json_array_append_new(resource_slices, trim_resource_slice(object));
        if (!is_kind(object, "Node"))
            continue;
        if (json_object_get(replay->nodes, name))
            return error_set(err, "%s has two nodes named \"%.100s\"", source, name);
        if (!json_at(object, "status.allocatable"))
            return error_set(err, "%s: the node \"%.100s\" has no status.allocatable", source, name);
        json_ensure(json_at(object, "status.allocatable"), "pods", json_string("110"));
        label_registered_cards(object, replay->peers.volcano_memory_factor);
        json_object_set_new(replay->nodes, name, planner_trim_node(object));
        if (!json_object_get(published, name) && add_offers(&reader, object, err) < 0)
            return error_wrap(err, "%s: the node \"%.100s\"", source, name);
    }
    replay->snapshot =
        snapshot_make((struct snapshot_objects){.resource_slices = json_incref(resource_slices)});
    return 0;
}

int replay_read_nodes(const char *path, const char *policy, struct replay *replay, strings *warnings,
                      struct error *err)
{
    json_auto_t *objects = json_array();

    if (read_objects(path, NULL, objects, err) < 0 ||
        replay_take_nodes(objects, path, policy, replay, warnings, err) < 0)
        return -1;
    if (!json_object_size(replay->nodes))
        return error_set(
            err, "%s has no nodes\n  give the output of: kubectl get nodes,resourceslices -o json", path);
    if (!snapshot_card_count(&replay->snapshot))
        return error_set(err,
                         "no node in %s has a card\n  a node needs ResourceSlices, the label " RESOURCE_GPU
                         ".count, or allocatable " RESOURCE_GPU,
                         path);
    return 0;
}

static bool has_written_claims(const json_t *pod)
{
    JSON_FOREACH(reference, json_at(pod, "spec.resourceClaims"))
        if (!after_prefix(json_string_at(reference, "name"), CLAIM_PREFIX))
            return true;
    return false;
}

void replay_take_pods(json_t *objects, struct replay *replay, strings *warnings)
{
    replay->pods = json_array();
    JSON_FOREACH(object, objects) {
        const char *name = json_string_at(object, "metadata.name");
        json_t *admitted;
        ERROR(refusal);

        if (!is_kind(object, "Pod") || pod_has_ended(object))
            continue;
        if (replay_admit_to(replay, object, &admitted, &refusal) < 0)
            strings_add(warnings, "the webhook would refuse the pod %s: %s", name, refusal.message);
        else if (has_written_claims(object))
            strings_add(warnings, "the pod %s has claims that gpucarve did not write, and those are left out",
                        name);
        json_array_append_new(replay->pods, admitted);
    }
}

int replay_read_pods(const char *path, struct replay *replay, strings *warnings, struct error *err)
{
    json_auto_t *objects = json_array();

    if (read_objects(path, placement_words[replay->mode], objects, err) < 0)
        return -1;
    replay_take_pods(objects, replay, warnings);
    if (!json_array_size(replay->pods))
        return error_set(
            err, "%s has no pods that run or wait\n  give the output of: kubectl get pods -A -o json", path);
    return 0;
}

void replay_print_warnings(const strings *warnings)
{
    for (size_t i = 0; i < warnings->count && i < WARNINGS_SHOWN; i++) {
        CLEANUP_FREE char *line = one_line(warnings->items[i]), *clean = printable(line);

        fprintf(stderr, "warning: %s\n", clean);
    }
    if (warnings->count > WARNINGS_SHOWN)
        fprintf(stderr, "warning: and %zu more\n", warnings->count - WARNINGS_SHOWN);
}
