#include "core/device_plugin/policy_check.h"

#include "base/quantity.h"

static bool answers_to(const char *name, const char *own_name, const struct share_config *shares)
{
    return streq(name, shares->replicas ? shares->resource_name : own_name);
}

/* How many of the node's cards and slices answer to `name`, whole or through their shares. */
static unsigned count_sources(const card_configs *all, const char *name)
{
    unsigned count = 0;

    VEC_FOREACH(config, all) {
        if (!config->excluded && (config->layout == LAYOUT_WHOLE || config->layout == LAYOUT_ON_DEMAND))
            count += answers_to(name, config->resource_name, &config->shares);
        VEC_FOREACH(slice, &config->slices)
            count += answers_to(name, slice->resource_name, &slice->shares);
    }
    return count;
}

static int check_shares(const card_configs *all, const struct share_config *shares, struct error *err)
{
    if (shares->sharing != SHARING_MPS)
        return 0;
    if (!shares->replicas && !shares->sizes_mib.count)
        return error_set(err,
                         "MPS shares in eighths overlap\n  give \"replicas\" or \"sizes\", or use --api dra");
    if (shares->replicas && !shares->one_at_a_time && count_sources(all, shares->resource_name) > 1)
        return error_set(err,
                         "several MPS shares of %s must come from one card or slice, and the kubelet may "
                         "take them from any of %u\n"
                         "  write \"failRequestsGreaterThanOne: true\", or use --api dra",
                         shares->resource_name, count_sources(all, shares->resource_name));
    VEC_FOREACH(mib, &shares->sizes_mib) {
        CLEANUP_FREE char *size = quantity_from_mib(*mib);

        if (*mib % MIB_PER_GIB)
            return error_set(err,
                             "a share of %s has no name such as nvidia.com/gpu-4gb\n  give sizes in whole "
                             "Gi, or use --api dra",
                             size);
    }
    return 0;
}

static int check_card(const struct decisions *decisions, size_t position, struct error *err)
{
    const struct card_config *config = &decisions->card_configs.items[position];

    if (decisions->asks_on_demand.items[position])
        return error_set(err, "slices that are cut on demand overlap\n  give a layout such as \"mig: "
                              "{1g.10gb: 7}\", or use --api dra");
    VEC_FOREACH(slice, &config->slices)
        if (check_shares(&decisions->card_configs, &slice->shares, err) < 0)
            return -1;
    return check_shares(&decisions->card_configs, &config->shares, err);
}

int device_plugin_check_policy(const struct inventory *inventory, const struct decisions *decisions,
                               struct error *err)
{
    for (size_t i = 0; i < inventory->cards.count; i++)
        if (check_card(decisions, i, err) < 0)
            return error_wrap(err, "the device plugin API cannot serve GPU %u (%s)",
                              inventory->cards.items[i].index, decisions->reasons.items[i]);
    return 0;
}
