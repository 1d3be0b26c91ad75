#include "core/policy/labels.h"

#include "core/policy/label_groups.h"

#include <ctype.h>
#include <inttypes.h>
#include <sys/param.h>

/* Of a label's value, and of its key after the domain. */
#define TEXT_LENGTH_MAX 63
#define LONGEST_SUFFIX ".sharing-strategy"

#define PCI_CLASS_VGA 0x0300
#define PCI_CLASS_3D 0x0302

/* A valid value of at most `most` characters: "NVIDIA-A100-SXM4-80GB". It may be empty. */
static char *clean(const char *text, size_t most)
{
    CLEANUP(strings_clear) strings words = strings_split(text, " ");
    char *value = strings_join(&words, "-"), *end = value;

    for (const char *at = value; *at && (size_t)(end - value) < most; at++)
        if (isalnum((unsigned char)*at) || (end > value && strchr("-_.", *at)))
            *end++ = *at;
    while (end > value && !isalnum((unsigned char)end[-1]))
        end--;
    *end = '\0';
    return value;
}

static uint32_t fnv_hash(const char *text)
{
    uint32_t hash = 2166136261U;

    for (; *text; text++)
        hash = (hash ^ (unsigned char)*text) * 16777619U;
    return hash;
}

/* The start of a group's keys. One that is too long ends in a hash of the whole. */
static char *fit_prefix(const char *name)
{
    size_t most = TEXT_LENGTH_MAX - strlen(LONGEST_SUFFIX);

    if (strlen(name) <= most)
        return clean(name, most);

    CLEANUP_FREE char *start = clean(name, most - strlen("-12345678"));
    return xasprintf("%s-%08" PRIx32, start, fnv_hash(name));
}

static void put_text(json_t *labels, const char *prefix, const char *suffix, const char *text)
{
    CLEANUP_FREE char *key = xasprintf("nvidia.com/%s.%s", prefix, suffix),
                      *value = clean(text, TEXT_LENGTH_MAX);

    json_object_set_new(labels, key, json_string(value));
}

static void put_number(json_t *labels, const char *prefix, const char *suffix, uint64_t number)
{
    CLEANUP_FREE char *text = xasprintf("%" PRIu64, number);

    put_text(labels, prefix, suffix, text);
}

static void put_bool(json_t *labels, const char *prefix, const char *suffix, bool value)
{
    put_text(labels, prefix, suffix, value ? "true" : "false");
}

static void put_product(json_t *labels, const char *prefix, const struct label_group *group)
{
    CLEANUP_FREE char *slice = group->profile ? profile_resource_name(group->profile->name) : NULL;
    CLEANUP_FREE char *tail =
        xasprintf("%s%s%s", slice ? "-MIG-" : "", slice ? after_prefix(slice, "nvidia.com/mig-") : "",
                  group->shared_under_own_name ? "-SHARED" : "");
    CLEANUP_FREE char *model =
        clean(group->card->product, TEXT_LENGTH_MAX - MIN(strlen(tail), TEXT_LENGTH_MAX));
    CLEANUP_FREE char *product = xasprintf("%s%s", model, tail);

    put_text(labels, prefix, "product", product);
}

static void put_architecture(json_t *labels, const char *prefix, const struct card *card)
{
    bool known = card->architecture && !streq(card->architecture, "Unknown");
    CLEANUP_FREE char *family = xstrdup(known ? card->architecture : "undefined");

    for (char *at = family; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    put_text(labels, prefix, "family", family);
    put_number(labels, prefix, "compute.major", card->compute_major);
    put_number(labels, prefix, "compute.minor", card->compute_minor);
}

static void put_slice_figures(json_t *labels, const char *prefix, const struct label_group *group)
{
    static const char *const suffixes[ENGINE_COUNT] = {
        [ENGINE_MULTIPROCESSOR] = "multiprocessors",
        [ENGINE_COPY] = "engines.copy",
        [ENGINE_DECODER] = "engines.decoder",
        [ENGINE_ENCODER] = "engines.encoder",
        [ENGINE_JPEG] = "engines.jpeg",
        [ENGINE_OFA] = "engines.ofa",
    };

    for (int engine = 0; engine < ENGINE_COUNT; engine++)
        put_number(labels, prefix, suffixes[engine], group->engines[engine]);
    put_number(labels, prefix, "slices.gi", group->profile->compute_slices);
    put_number(labels, prefix, "slices.ci", group->profile->compute_slices);
}

static void put_group(json_t *labels, const struct label_group *group)
{
    CLEANUP_FREE char *prefix = fit_prefix(group->name);

    put_product(labels, prefix, group);
    put_number(labels, prefix, "count", group->count);
    if (group->memory_mib)
        put_number(labels, prefix, "memory", group->memory_mib);
    if (card_is_display(group->card))
        return;
    put_number(labels, prefix, "replicas", group->replicas);
    put_text(labels, prefix, "sharing-strategy", sharing_name(group->sharing));
    if (group->profile)
        put_slice_figures(labels, prefix, group);
    if (!after_prefix(group->name, "mig-"))
        put_architecture(labels, prefix, group->oldest);
}

static void put_versions(json_t *labels, const struct inventory *inventory)
{
    static const struct {
        const char *suffix, *old_suffix;
    } parts[] = {{"major", "major"}, {"minor", "minor"}, {"revision", "rev"}};
    CLEANUP(strings_clear) strings driver = strings_split(inventory->driver_version, ".");
    unsigned cuda[] = {inventory->cuda_version / 1000, inventory->cuda_version % 1000 / 10};
    CLEANUP_FREE char *cuda_full = xasprintf("%u.%u", cuda[0], cuda[1]);

    put_text(labels, "cuda.driver-version", "full", inventory->driver_version);
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        const char *part = i < driver.count ? driver.items[i] : "";

        put_text(labels, "cuda.driver-version", parts[i].suffix, part);
        put_text(labels, "cuda.driver", parts[i].old_suffix, part);
    }
    if (!inventory->cuda_version)
        return;
    put_text(labels, "cuda.runtime-version", "full", cuda_full);
    for (size_t i = 0; i < COUNT_OF(cuda); i++) {
        put_number(labels, "cuda.runtime-version", parts[i].suffix, cuda[i]);
        put_number(labels, "cuda.runtime", parts[i].old_suffix, cuda[i]);
    }
}

/* What holds of the offered cards together. */
struct node_facts {
    const struct card *first;
    bool same_class, same_clique;
    bool mig_capable, mps_configured, vgpu;
    bool slices, slices_as_gpus;
};

static void add_facts(struct node_facts *facts, const struct card *card, const struct card_config *config)
{
    if (!facts->first)
        *facts = (struct node_facts){.first = card, .same_class = true, .same_clique = true};
    facts->same_class &= card->pci_class == facts->first->pci_class;
    facts->same_clique &= streq(card->clique, facts->first->clique);
    facts->mig_capable |= card->mig != MIG_UNSUPPORTED;
    facts->vgpu |= card->virtualization == VIRTUALIZATION_VGPU;
    facts->mps_configured |= configured_sharing(&config->shares) == SHARING_MPS;
    facts->slices |= config->layout != LAYOUT_WHOLE;
    VEC_FOREACH(slice, &config->slices) {
        facts->mps_configured |= configured_sharing(&slice->shares) == SHARING_MPS;
        facts->slices_as_gpus |= streq(slice->resource_name, RESOURCE_GPU);
    }
}

static void put_facts(json_t *labels, const struct node_facts *facts, const char *machine)
{
    CLEANUP_FREE char *name = clean(machine ? machine : "", TEXT_LENGTH_MAX);
    uint32_t class = facts->same_class ? facts->first->pci_class : 0;

    put_text(labels, "gpu", "machine", *name ? name : "unknown");
    put_text(labels, "gpu", "mode",
             class == PCI_CLASS_3D    ? "compute"
             : class == PCI_CLASS_VGA ? "graphics"
                                      : "unknown");
    if (facts->same_clique && facts->first->clique)
        put_text(labels, "gpu", "clique", facts->first->clique);
    put_bool(labels, "mig", "capable", facts->mig_capable);
    if (facts->slices)
        put_text(labels, "mig", "strategy", facts->slices_as_gpus ? "single" : "mixed");
    put_bool(labels, "mps", "capable", facts->mps_configured);
    put_bool(labels, "vgpu", "present", facts->vgpu);
}

json_t *labels_make(const struct inventory *inventory, const card_configs *adapted, const char *machine)
{
    CLEANUP(label_groups_clear) label_groups groups = label_groups_make(inventory, adapted);
    struct node_facts facts = {0};
    json_t *labels = json_object();

    VEC_FOREACH(group, &groups)
        put_group(labels, group);
    for (size_t i = 0; i < inventory->cards.count; i++)
        if (!adapted->items[i].excluded)
            add_facts(&facts, &inventory->cards.items[i], &adapted->items[i]);
    if (facts.first)
        put_facts(labels, &facts, machine);
    if (inventory->driver_version)
        put_versions(labels, inventory);
    return labels;
}

static const char *annotation(const json_t *node, const char *key)
{
    return json_string_value(json_object_get(json_at(node, "metadata.annotations"), key));
}

static strings written_keys(const json_t *node)
{
    const char *recorded = annotation(node, LABELS_ANNOTATION);

    return strings_split(recorded ? recorded : "", ",");
}

static json_t *stored_originals(const json_t *node)
{
    const char *text = annotation(node, ORIGINAL_LABELS_ANNOTATION);
    json_auto_t *originals = text ? json_loads(text, 0, NULL) : NULL;

    return json_is_object(originals) ? TAKE(originals) : json_object();
}

char *labels_originals(const json_t *node, const json_t *wanted)
{
    CLEANUP(strings_clear) strings written = written_keys(node);
    json_auto_t *originals = stored_originals(node);
    size_t known = json_object_size(originals);
    const char *key;
    json_t *value;

    json_object_foreach(json_at(node, "metadata.labels"), key, value)
        if (json_object_get(wanted, key) && !strings_contain(&written, key) &&
            !json_object_get(originals, key))
            json_object_set(originals, key, value);
    return json_object_size(originals) > known ? json_print(originals) : NULL;
}

/* Both annotations are outside text, so they cannot have us change a label of another domain. */
json_t *labels_restore(const json_t *node)
{
    CLEANUP(strings_clear) strings written = written_keys(node);
    json_auto_t *originals = stored_originals(node);
    json_t *labels = json_build("{s:n}", MIG_STATE_LABEL), *value;
    const char *key;

    VEC_FOREACH(ours, &written)
        if (after_prefix(*ours, "nvidia.com/"))
            json_object_set_new(labels, *ours, json_null());
    json_object_foreach(originals, key, value)
        if (after_prefix(key, "nvidia.com/") && json_is_string(value))
            json_object_set(labels, key, value);
    return labels;
}

json_t *labels_patch(const json_t *node, const json_t *wanted)
{
    const json_t *present = json_at(node, "metadata.labels");
    const char *recorded = annotation(node, LABELS_ANNOTATION);
    CLEANUP(strings_clear) strings written = written_keys(node), keys = {0};
    json_auto_t *changes = json_object();
    const char *key;
    json_t *value;

    /* The annotation is outside text, so it cannot have us remove a label of another domain. */
    VEC_FOREACH(old, &written)
        if (after_prefix(*old, "nvidia.com/") && json_object_get(present, *old) &&
            !json_object_get(wanted, *old))
            json_object_set_new(changes, *old, json_null());
    json_object_foreach((json_t *)wanted, key, value) {
        strings_add(&keys, "%s", key);
        if (!json_equal(json_object_get(present, key), value))
            json_object_set(changes, key, value);
    }
    strings_sort(&keys);

    CLEANUP_FREE char *key_list = keys.count ? strings_join(&keys, ",") : NULL;
    if (!json_object_size(changes) && streq(key_list, recorded))
        return NULL;
    return json_build("{s:{s:O, s:{s:s?}}}", "metadata", "labels", changes, "annotations", LABELS_ANNOTATION,
                      key_list);
}
