#include "core/request/annotations.h"

#include "base/time_text.h"
#include "core/request/card_selector.h"
#include "core/request/resource_names.h"

#define GROUP_BYTES_MAX 63

const char *const placement_words[] = {"off", "pack", "spread", NULL};

enum placement_mode placement_of_word(const char *word)
{
    for (enum placement_mode mode = 0; placement_words[mode]; mode++)
        if (streq(word, placement_words[mode]))
            return mode;
    return PLACEMENT_OFF;
}

static int read_placement(const char *value, struct request_annotations *out, struct error *err)
{
    out->placement = placement_of_word(value);
    return out->placement ? 0 : error_set(err, "there is no such placement");
}

static int check_movable(const char *value, UNUSED struct request_annotations *out, struct error *err)
{
    return streq(value, "true") || streq(value, "false") ? 0 : error_set(err, "it is neither true nor false");
}

static int check_idle_time(const char *value, UNUSED struct request_annotations *out, struct error *err)
{
    int64_t seconds;

    return duration_from_text(value, &seconds) && seconds ? 0 : error_set(err, "it is not a length of time");
}

static int read_topology(const char *value, struct request_annotations *out, struct error *err)
{
    if (!streq(value, "nvlink") && !streq(value, "numa"))
        return error_set(err, "there is no such topology");
    out->same = streq(value, "nvlink") ? SAME_NVLINK_GROUP : SAME_NUMA_NODE;
    return 0;
}

static int read_fraction(const char *value, struct request_annotations *out, struct error *err)
{
    return amount_of_fraction(value, &out->fraction_ppm, err);
}

static int read_product(const char *value, struct request_annotations *out, struct error *err)
{
    return card_selector_add_product(&out->choice, value, err);
}

static int read_driver_version(const char *value, struct request_annotations *out, struct error *err)
{
    return card_selector_add_driver_version(&out->choice, value, err);
}

static int read_uuid(const char *value, struct request_annotations *out, struct error *err)
{
    return card_selector_add_uuids(&out->choice, value, err);
}

static int read_isolation(const char *value, struct request_annotations *out, struct error *err)
{
    if (!streq(value, "hardware") && !streq(value, "mps"))
        return error_set(err, "there is no such isolation");
    out->isolation = streq(value, "mps") ? ISOLATION_MPS : ISOLATION_HARDWARE;
    return 0;
}

/* The name goes into that of a ResourceClaim, and into a label. */
static int read_group(const char *value, struct request_annotations *out, struct error *err)
{
    size_t length = strspn(value, "abcdefghijklmnopqrstuvwxyz0123456789-");

    if (!length || value[length] || length > GROUP_BYTES_MAX || value[0] == '-' || value[length - 1] == '-')
        return error_set(err, "it is not a name that Kubernetes allows");
    out->group = xstrdup(value);
    return 0;
}

static int read_group_memory(const char *value, struct request_annotations *out, struct error *err)
{
    if (!out->group) {
        error_format(err, 0, "the pod is in no group");
        return error_hint(err, "add the annotation " KEY_PREFIX "group");
    }
    return amount_of_memory(value, &out->group_memory_mib, err);
}

/* They are read in this order, so that equal annotations give equal CEL. */
static const struct annotation {
    const char *key;
    int (*read)(const char *value, struct request_annotations *out, struct error *err);
    const char *hint; /* NULL if the error has its own */
} known[] = {
    {KEY_PREFIX "fraction", read_fraction, "write a part of one card, such as \"1/4\" or \"0.25\""},
    {KEY_PREFIX "product", read_product, "write models or globs, such as \"A100\" or \"*H100*, L4\""},
    {KEY_PREFIX "driver-version", read_driver_version, "write, for example, \">460\" or \">=535.104, <570\""},
    {KEY_PREFIX "uuid", read_uuid, "write whole UUIDs that start with \"GPU-\", as nvidia-smi -L lists them"},
    {KEY_PREFIX "isolation", read_isolation, "write \"hardware\" or \"mps\""},
    {KEY_PREFIX "group", read_group,
     "write up to 63 lower-case letters and digits, with hyphens between them"},
    {KEY_PREFIX "group-memory", read_group_memory, NULL},
    {KEY_PREFIX "topology", read_topology, "write \"nvlink\" or \"numa\""},
    {KEY_PLACEMENT, read_placement, "write \"pack\" or \"spread\""},
    {KEY_MOVABLE, check_movable, "write \"true\" or \"false\""},
    {KEY_EVICT_WHEN_IDLE, check_idle_time, "write, for example, \"30m\", \"2h\" or \"1d\""},
};

static bool shapes_claims(const struct annotation *annotation)
{
    return annotation->read != read_placement && annotation->read != check_movable &&
           annotation->read != check_idle_time;
}

const char *annotation_key(size_t index)
{
    return index < COUNT_OF(known) ? known[index].key : NULL;
}

bool annotation_is_known(const char *key)
{
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (streq(known[i].key, key))
            return true;
    return false;
}

static int refuse_unknown(const char *name, struct error *err)
{
    const char *names[COUNT_OF(known) + 1] = {0};
    CLEANUP(text_clear) struct text all = {0};

    for (size_t i = 0; i < COUNT_OF(known); i++) {
        names[i] = after_prefix(known[i].key, KEY_PREFIX);
        text_join(&all, ", ", "%s", names[i]);
    }
    const char *meant = closest_word(name, names);

    error_format(err, 0, "there is no annotation " KEY_PREFIX "%.63s", name);
    if (meant)
        return error_hint(err, "write " KEY_PREFIX "%s", meant);
    return error_hint(err, "those under " KEY_PREFIX " are %s", all.data);
}

int request_annotations_read(json_t *raw_annotations, struct request_annotations *out, struct error *err)
{
    const char *key;
    json_t *value;

    json_object_foreach(raw_annotations, key, value)
        if (after_prefix(key, KEY_PREFIX) && !annotation_is_known(key) && !streq(key, KEY_REQUEST))
            return refuse_unknown(after_prefix(key, KEY_PREFIX), err);

    for (const struct annotation *annotation = known; annotation < known + COUNT_OF(known); annotation++) {
        value = json_object_get(raw_annotations, annotation->key);
        if (!json_is_string(value))
            continue;
        if (annotation->read(json_string_value(value), out, err) < 0) {
            error_prefix(err, "annotation %s is \"%.100s\"", annotation->key, json_string_value(value));
            return annotation->hint ? error_hint(err, "%s", annotation->hint) : -1;
        }
        if (!shapes_claims(annotation))
            continue;
        if (!out->given)
            out->given = json_object();
        json_object_set(out->given, annotation->key, value);
    }
    return 0;
}

void request_annotations_clear(struct request_annotations *annotations)
{
    json_decref(annotations->given);
    text_clear(&annotations->choice);
    free(annotations->group);
    *annotations = (struct request_annotations){0};
}
