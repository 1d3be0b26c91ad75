#include "core/dra/node_template.h"

#include "core/card/models.h"
#include "core/request/resource_names.h"

#define TAG_PREFIX "k8s.io/cluster-autoscaler/node-template/"
#define NAME_LENGTH_MAX 253

/* Far above any card, and low enough for the search that turns placements into counters. */
#define PROFILES_MAX 32
#define UNITS_MAX 16
#define MEMORY_MAX_MIB ((uint64_t)1 << 30)
#define REPLICAS_MAX 1024

bool is_object_name(const char *name)
{
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-.");

    return length && !name[length] && length <= NAME_LENGTH_MAX && !strchr("-.", name[0]) &&
           !strchr("-.", name[length - 1]) && !strstr(name, "..") && !strstr(name, ".-") &&
           !strstr(name, "-.");
}

static int check_profile(const struct card *card, const struct profile *profile, struct error *err)
{
    if (!profile->name || card_profile(card, profile->id) != profile)
        return error_set(err, "each profile needs a name and an id of its own");
    if (!profile->size || profile->size > UNITS_MAX || !profile->starts ||
        profile->starts >> (UNITS_MAX + 1 - profile->size))
        return error_set(err, "the placements of profile %s are not on the card", profile->name);
    if (!profile->compute_slices || profile->compute_slices > UNITS_MAX || !profile->memory_mib ||
        profile->memory_mib > MEMORY_MAX_MIB)
        return error_set(err, "profile %s has no proper size", profile->name);
    return 0;
}

int template_read_card(const json_t *json, struct card *out, struct error *err)
{
    CLEANUP(card_clear) struct card card = card_from_json(json);

    if (card.failure)
        return error_set(err, "it could not be read: %s", card.failure);
    if (!card.product)
        return error_set(err, "it has no \"product\"");
    if (card.profiles.count > PROFILES_MAX || card.memory_mib > MEMORY_MAX_MIB)
        return error_set(err, "it has more profiles or memory than any card");
    VEC_FOREACH(profile, &card.profiles)
        if (check_profile(&card, profile, err) < 0)
            return -1;
    card.exclusive = card.needs_recovery = false;
    card.mig_pending = card.mig;
    *out = TAKE(card);
    return 0;
}

static bool is_resource_name(const char *name)
{
    return name && resource_name_is_valid(name);
}

static bool shares_are_valid(const struct share_config *shares)
{
    uint64_t last_mib = 0;

    VEC_FOREACH(mib, &shares->sizes_mib) {
        if (*mib <= last_mib)
            return false;
        last_mib = *mib;
    }
    if (!shares->replicas)
        return shares->sharing != SHARING_TIME_SLICING && shares->sizes_mib.count <= MPS_CLIENTS_MAX;
    return shares->replicas <= (shares->sharing == SHARING_MPS ? MPS_CLIENTS_MAX : REPLICAS_MAX) &&
           is_resource_name(shares->resource_name);
}

bool template_config_is_valid(const struct card_config *config, const struct card *card)
{
    uint32_t taken = 0;

    VEC_FOREACH(slice, &config->slices) {
        const struct profile *profile = card_profile(card, slice->profile_id);

        if (!profile || slice->start >= UNITS_MAX || !(profile->starts >> slice->start & 1) ||
            taken & placement_units(profile, slice->start) || !is_resource_name(slice->resource_name) ||
            !shares_are_valid(&slice->shares))
            return false;
        taken |= placement_units(profile, slice->start);
    }
    return is_resource_name(config->resource_name) && shares_are_valid(&config->shares) &&
           config->memory_mib <= MEMORY_MAX_MIB;
}

static void drop_slices(struct card *card)
{
    struct card owner = {.slices = TAKE(card->slices)};

    card_clear(&owner);
}

int template_read_plan(const json_t *json, struct inventory *inventory, card_configs *adapted,
                       struct error *err)
{
    size_t count = json_array_size(json_at(json, "cards"));

    if (!count || !json_string_at(json, "driverVersion"))
        return error_set(err, "it lists no cards\n  write it on a GPU node, with gpucarve plan -o json");
    if (count > MODELS_CARDS_MAX)
        return error_set(err, "it lists more than %d cards", MODELS_CARDS_MAX);
    inventory->driver_version = xstrdup(json_string_at(json, "driverVersion"));
    inventory->cuda_version = (unsigned)json_integer_at(json, "cudaVersion");

    JSON_FOREACH(entry, json_at(json, "cards")) {
        unsigned index = (unsigned)inventory->cards.count;
        struct card *card = VEC_PUSH(&inventory->cards, {0});

        if (template_read_card(entry, card, err) < 0)
            return error_wrap(err, "card %u", index);
        if (!json_string_at(entry, "plan.layout"))
            return error_set(err, "card %u has no \"plan\"", index);
        card->index = index;

        const struct card_config *config = VEC_PUSH(adapted, card_config_from_json(json_at(entry, "plan")));

        if (!template_config_is_valid(config, card))
            return error_set(err,
                             "card %u has a \"plan\" that no policy could make\n  write the file again, with "
                             "gpucarve plan -o json",
                             index);
        if (config->layout != LAYOUT_KEPT)
            drop_slices(card);
    }
    return 0;
}

void template_furnish(struct card *card, const struct card_config *config)
{
    free(card->uuid);
    card->uuid = models_uuid("GPU", card->index, 0);
    if (!card->pci_bus_id)
        replace_string(&card->pci_bus_id, "unknown");
    replace_string(&card->pcie_root, "unknown");
    card->numa_node = 0;
    /* A node whose card starts in MIG mode never sees its links. */
    if (card->mig == MIG_ON) {
        strings_clear(&card->links.peers);
        card->links.to_switch = false;
    }

    drop_slices(card);
    VEC_FOREACH(planned, &config->slices) {
        const struct profile *profile = card_profile(card, planned->profile_id);
        struct slice *slice =
            VEC_PUSH(&card->slices, {.profile_id = planned->profile_id, .start = planned->start});

        VEC_PUSH(&slice->instances, {.compute_slices = profile ? profile->compute_slices : 0,
                                     .uuid = models_uuid("MIG", card->index, planned->start)});
    }
}

json_t *template_resource_slices(const char *node, const struct catalog *catalog, enum pool_layout layout)
{
    json_t *items = pool_resource_slices(node, catalog, layout);

    JSON_FOREACH(item, items) {
        json_object_set_new(json_at(item, "spec.pool"), "generation", json_integer(1));
        JSON_FOREACH(device, json_at(item, "spec.devices")) {
            json_t *attributes = json_at(device, "attributes"), *value;
            const char *name;
            void *next;

            json_object_foreach_safe(attributes, next, name, value)
                if (after_prefix(name, "resource.kubernetes.io/"))
                    json_object_del(attributes, name);
        }
    }
    return json_build("{s:s,s:s,s:o}", "apiVersion", "v1", "kind", "List", "items", items);
}

/* Adds each member of `values` to `out` as text, under `prefix` and its key. */
static void add_as_text(json_t *out, const char *prefix, json_t *values)
{
    const char *name;
    json_t *value;

    json_object_foreach(values, name, value) {
        CLEANUP_FREE char *key = xasprintf("%s%s", prefix, name);

        json_object_set_new(out, key,
                            json_is_string(value)
                                ? json_incref(value)
                                : json_sprintf("%" JSON_INTEGER_FORMAT, json_integer_value(value)));
    }
}

json_t *template_node_overlay(const char *name, const strings *instance_types, json_t *resources)
{
    const char *key = instance_types->count ? "node.kubernetes.io/instance-type" : "karpenter.sh/nodepool";
    json_t *values = instance_types->count ? json_from_strings(instance_types) : json_build("[s]", name);
    json_t *capacity = json_object();

    add_as_text(capacity, "", resources);
    return json_build("{s:s,s:s,s:{s:s},s:{s:[{s:s,s:s,s:o}],s:o}}", "apiVersion", "karpenter.sh/v1alpha1",
                      "kind", "NodeOverlay", "metadata", "name", name, "spec", "requirements", "key", key,
                      "operator", "In", "values", values, "capacity", capacity);
}

json_t *template_autoscaler_tags(json_t *resources, json_t *labels)
{
    json_t *tags = json_object();

    add_as_text(tags, TAG_PREFIX "resources/", resources);
    add_as_text(tags, TAG_PREFIX "label/", labels);
    return tags;
}
