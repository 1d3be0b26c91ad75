#include "cli/preview.h"

#include "base/file.h"
#include "core/card/models.h"
#include "core/cluster/trimmed_objects.h"
#include "core/device_plugin/policy_check.h"
#include "core/dra/node_template.h"
#include "core/fit/free.h"
#include "core/policy/labels.h"
#include "core/policy/share_warnings.h"
#include "gpu/discover_blocking.h"
#include "gpu/driver_root.h"

#define MACHINE_LABEL "nvidia.com/gpu.machine"
#define FIRST_DRIVER_WITH_CGROUP_LIMITS 615

int preview_read_policy(const struct preview_options *options, struct policy **out, struct error *err)
{
    CLEANUP(text_clear) struct text file = {0};

    if (!options->policy)
        return options->policy_key ? error_set(err, "--key needs a --policy") : 0;
    if (file_read(options->policy, YAML_BYTES_MAX, &file, err) < 0)
        return -1;
    return policy_parse_key(options->policy, options->policy_key, file.data, file.length, out, err);
}

static int read_mig_file(const struct preview_options *options, struct mig_configs **out, struct error *err)
{
    CLEANUP(text_clear) struct text file = {0};

    if (!options->mig_file)
        return 0;
    if (!options->mig_config)
        return error_set(err, "--mig-file needs a --mig-config");
    if (file_read(options->mig_file, YAML_BYTES_MAX, &file, err) < 0)
        return -1;
    return mig_configs_parse(options->mig_file, file.data, file.length, out, err);
}

static int read_plan_file(const char *path, struct preview *preview, struct error *err)
{
    CLEANUP(text_clear) struct text file = {0};
    json_auto_t *json = NULL;

    if (file_read(path, YAML_BYTES_MAX, &file, err) < 0)
        return -1;
    if (json_parse(file.data, file.length, &json, err) < 0 ||
        template_read_plan(json, &preview->inventory, &preview->decisions.card_configs, err) < 0)
        return error_wrap(err, "%s", path);
    preview->machine = xstrdup(json_string_value(json_object_get(json_at(json, "labels"), MACHINE_LABEL)));
    VEC_FOREACH(card, &preview->inventory.cards) {
        strings_add(&preview->decisions.reasons, "%s", path);
        VEC_PUSH(&preview->decisions.by_mig_config, false);
        VEC_PUSH(&preview->decisions.asks_on_demand, false);
    }
    return 0;
}

static int read_version(const char *text, const char *example, uint64_t parts[3], struct error *err)
{
    CLEANUP(strings_clear) strings words = strings_split(text, ".");
    CLEANUP_FREE char *joined = strings_join(&words, ".");
    bool valid = words.count >= 2 && words.count <= 3 && streq(joined, text);

    for (size_t i = 0; valid && i < words.count; i++)
        valid = parse_unsigned(words.items[i], 99999, &parts[i]);
    return valid ? 0 : error_set(err, "\"%s\" is not a version such as %s", text, example);
}

static int assume(const struct preview_options *options, struct inventory *inventory, struct error *err)
{
    uint64_t parts[3] = {0};

    if (options->driver_version) {
        if (read_version(options->driver_version, "580.65.06", parts, err) < 0)
            return -1;
        replace_string(&inventory->driver_version, options->driver_version);
        VEC_FOREACH(card, &inventory->cards)
            card->cgroup_limits = parts[0] >= FIRST_DRIVER_WITH_CGROUP_LIMITS;
    }
    if (options->cuda_version) {
        if (read_version(options->cuda_version, "13.0", parts, err) < 0)
            return -1;
        inventory->cuda_version = (unsigned)(parts[0] * 1000 + parts[1] * 10);
    }
    VEC_FOREACH(card, &inventory->cards) {
        if (options->mig_on && card->mig == MIG_OFF)
            card->mig = card->mig_pending = MIG_ON;
        if (options->product)
            replace_string(&card->product, options->product);
        if (options->memory_mib)
            card->memory_mib = options->memory_mib;
    }
    return 0;
}

static int find_cards(const struct preview_options *options, struct preview *preview, struct error *err)
{
    const char *given = options->driver_root ? options->driver_root : "/";

    if (options->gpus && options->driver_root)
        return error_set(err, "give either --driver-root or --gpus, not both");
    if (options->gpus)
        return models_inventory(options->gpus, &preview->inventory, err);
    if (options->plan_file)
        return read_plan_file(options->plan_file, preview, err);

    CLEANUP_FREE char *root = realpath(given, NULL);
    if (!root)
        return error_errno(err, "cannot find the driver root %s", given);
    if (gpu_discover_blocking(root, &preview->inventory, err) < 0)
        return options->driver_root
                   ? -1
                   : error_hint(err, "to plan without the cards, name them, as in --gpus h100-80gb:8");

    CLEANUP_FREE char *dmi = root_system_file(root, "sys/class/dmi/id/product_name");
    preview->machine = file_first_line(dmi);
    return 0;
}

static struct card_preview preview_card(const struct card *card, struct card_config *config,
                                        const char *reason, const struct card_constraints *constraints)
{
    struct card_preview preview = {.card = card, .config = config, .reason = reason};

    card_config_adapt(config, card, constraints, &preview.notes);
    preview.offers = offers_make(card, config);
    if (config->layout == LAYOUT_ON_DEMAND)
        offers_respect(&preview.offers, card, card->slices.items, card->slices.count);
    return preview;
}

int preview_make(const struct preview_options *options, struct preview *out, struct error *err)
{
    CLEANUP(policy_freep) struct policy *policy = NULL;
    CLEANUP(mig_configs_freep) struct mig_configs *mig_file = NULL;
    CLEANUP(preview_clear) struct preview preview = {0};
    struct decisions *decisions = &preview.decisions;

    if (preview_read_policy(options, &policy, err) < 0 || read_mig_file(options, &mig_file, err) < 0 ||
        find_cards(options, &preview, err) < 0 || assume(options, &preview.inventory, err) < 0)
        return -1;
    if (!options->plan_file || options->policy || options->mig_config) {
        decisions_clear(decisions);
        if (policy_decide(policy, &(struct mig_choice){options->mig_config, mig_file}, &preview.inventory,
                          decisions, err) < 0)
            return -1;
    }
    if (options->device_plugin && device_plugin_check_policy(&preview.inventory, decisions, err) < 0)
        return -1;

    struct card_constraints constraints = {.overlap = !options->device_plugin && !options->no_overlap,
                                           .lacks_mps = preview.inventory.lacks_mps};

    warn_of_unusable_shares(decisions, &preview.inventory, constraints.overlap);
    for (size_t i = 0; i < preview.inventory.cards.count; i++)
        VEC_PUSH(&preview.cards,
                 preview_card(&preview.inventory.cards.items[i], &decisions->card_configs.items[i],
                              decisions->reasons.items[i], &constraints));
    *out = TAKE(preview);
    return 0;
}

static void card_preview_clear(struct card_preview *card)
{
    strings_clear(&card->notes);
    offers_clear(&card->offers);
}

void preview_clear(struct preview *preview)
{
    VEC_CLEAR(&preview->cards, card_preview_clear);
    decisions_clear(&preview->decisions);
    free(TAKE(preview->machine));
    inventory_clear(&preview->inventory);
}

void preview_count(const struct card_preview *card, json_t *resources)
{
    CLEANUP(fit_card_clear) struct fit_card idle = fit_card_of(&card->offers);
    CLEANUP(strings_clear) strings names = {0};

    VEC_FOREACH(offer, &card->offers.list)
        if (offer->resource_name && !strings_contain(&names, offer->resource_name))
            strings_add(&names, "%s", offer->resource_name);
    VEC_FOREACH(name, &names) {
        json_int_t count = fit_count_named(&idle, *name);

        if (count)
            json_object_set_new(resources, *name,
                                json_integer(count + json_integer_value(json_object_get(resources, *name))));
    }
}

void preview_furnish(struct preview *preview)
{
    for (size_t i = 0; i < preview->cards.count; i++)
        template_furnish(&preview->inventory.cards.items[i], preview->cards.items[i].config);
}

json_t *preview_labels(const struct preview *preview)
{
    json_t *labels = labels_make(&preview->inventory, &preview->decisions.card_configs, preview->machine);

    json_object_del(labels, "nvidia.com/gpu.clique");
    if (!preview->machine)
        json_object_del(labels, MACHINE_LABEL);
    return labels;
}

struct catalog preview_catalog(const struct preview *preview)
{
    struct catalog catalog = {.driver_version = preview->inventory.driver_version,
                              .cuda_version = preview->inventory.cuda_version};

    VEC_FOREACH(card, &preview->cards)
        if (!card->config->excluded)
            VEC_PUSH(&catalog.listings, {card->card, card->config, &card->offers});
    return catalog;
}

void preview_add_resource_slices(struct preview *preview, const char *node, json_t *trimmed)
{
    preview_furnish(preview);

    struct catalog catalog = preview_catalog(preview);
    json_auto_t *resource_slices = pool_resource_slices(node, &catalog, POOL_SPLIT);

    VEC_FREE(&catalog.listings);
    JSON_FOREACH(resource_slice, resource_slices)
        json_array_append_new(trimmed, trim_resource_slice(resource_slice));
}
