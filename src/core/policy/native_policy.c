#include "core/policy/native_policy.h"

#include "core/card/product_glob.h"

#include <strings.h>

static bool has_uuid(const struct card *card, const char *uuid)
{
    return card->uuid && strcasecmp(card->uuid, uuid) == 0;
}

static bool matches(const struct match *match, const struct card *card)
{
    bool by_index = !match->indexes.count, by_uuid = !match->uuids.count;

    VEC_FOREACH(index, &match->indexes)
        by_index |= *index == card->index;
    VEC_FOREACH(uuid, &match->uuids)
        by_uuid |= has_uuid(card, *uuid);
    return by_index && by_uuid && (!match->products || product_matches(match->products, card->product));
}

static const struct rule *first_match(const struct native_policy *rules, const struct card *card)
{
    VEC_FOREACH(rule, &rules->list)
        if (matches(&rule->match, card))
            return rule;
    return NULL;
}

/* The rule's way of sharing, for a card or slice that answers to `name`. */
static struct share_config shares_of(const struct rule *rule, const char *name)
{
    struct share_config shares = rule->shares;

    shares.resource_name = shares.replicas ? xasprintf("%s.shared", name) : NULL;
    memset(&shares.sizes_mib, 0, sizeof(shares.sizes_mib));
    VEC_FOREACH(size, &rule->shares.sizes_mib)
        VEC_PUSH(&shares.sizes_mib, *size);
    return shares;
}

static void warn_of_idle_keys(const struct rule *rule, const struct card *card,
                              const struct card_config *config, strings *warnings)
{
    if (rule->memory_mib && card->memory_mib)
        strings_add(warnings, "%s: \"memory\" has no effect on GPU %u, which reports its own", rule->where,
                    card->index);
    if (rule->shares.interval && config->slices.count)
        strings_add(warnings, "%s: \"interval\" has no effect on the slices of GPU %u", rule->where,
                    card->index);
    if (rule->resource_name && config->slices.count)
        strings_add(
            warnings,
            "%s: \"resourceName\" has no effect on the slices of GPU %u, which are named for their profiles",
            rule->where, card->index);
}

static int configure_card(const struct rule *rule, const struct mig_setting *override,
                          const struct card *card, struct card_config *config, strings *warnings,
                          struct error *err)
{
    static const struct mig_setting off = {.kind = MIG_SETTING_OFF};
    bool shared = rule->shares.sharing != SHARING_NONE, overridden = override->kind != MIG_SETTING_NONE;
    const struct mig_setting *setting = overridden                                     ? override
                                        : shared && rule->mig.kind == MIG_SETTING_NONE ? &off
                                                                                       : &rule->mig;

    if (mig_layout_apply(setting, card, config, warnings, err) < 0 ||
        check_mps_clients(&rule->shares, card, rule->where, err) < 0)
        return -1;
    if (rule->resource_name)
        replace_string(&config->resource_name, rule->resource_name);
    if (config->layout == LAYOUT_WHOLE || config->layout == LAYOUT_ON_DEMAND)
        config->shares = shares_of(rule, config->resource_name);
    VEC_FOREACH(slice, &config->slices)
        slice->shares = shares_of(rule, slice->resource_name);
    config->shares_unless_sliced = !shared && !rule->never_shared;
    config->allow_reset = overridden ? !rule->forbids_reset : rule->allows_reset;
    config->clear_slices = override->kind == MIG_SETTING_OFF;
    config->memory_mib = card->memory_mib ? 0 : rule->memory_mib;
    warn_of_idle_keys(rule, card, config, warnings);
    return 0;
}

static void warn_of_absent_cards(const struct rule *rule, const struct inventory *inventory,
                                 strings *warnings)
{
    VEC_FOREACH(index, &rule->match.indexes) {
        bool present = false;

        VEC_FOREACH(card, &inventory->cards)
            present |= card->index == *index;
        if (!present)
            strings_add(warnings, "%s: there is no GPU %u", rule->where, *index);
    }
}

/* Warns of a rule that decides no card. `deciders` holds the first rule that matches each card. */
static void warn_if_idle(const struct rule *rule, const struct inventory *inventory,
                         const struct rule *const *deciders, strings *warnings)
{
    const char *why = "matches no card";

    VEC_FOREACH(card, &inventory->cards) {
        if (!matches(&rule->match, card))
            continue;
        if (deciders[card - inventory->cards.items] != rule) {
            why = "decides nothing: an earlier rule matches each of its cards";
        } else if (card_is_display(card) && !rule->exclude) {
            why = "matches only a display card, which is never offered";
        } else {
            warn_of_absent_cards(rule, inventory, warnings);
            return;
        }
    }
    strings_add(warnings, "%s: this rule %s", rule->where, why);
}

int native_policy_decide(const struct native_policy *rules, const struct inventory *inventory,
                         const mig_settings *overrides, struct decisions *out, struct error *err)
{
    static const struct rule silent;
    CLEANUP_FREE const struct rule **deciders = xcalloc(inventory->cards.count, sizeof(const struct rule *));

    for (size_t i = 0; i < inventory->cards.count; i++) {
        const struct card *card = &inventory->cards.items[i];
        const struct rule *rule = deciders[i] = first_match(rules, card);
        struct card_config *config = &out->card_configs.items[i];

        if (config->excluded)
            continue;
        if (rule) {
            out->reasons.items[i] = xasprintf("rule %td at %s", rule - rules->list.items + 1, rule->where);
        } else {
            out->reasons.items[i] =
                xstrdup(rules->list.count ? "the default, since no rule matches" : "the default");
            rule = &silent;
        }
        out->share_sources.items[i] = xstrdup(rule->where);
        config->excluded = rule->exclude;
        if (!config->excluded &&
            configure_card(rule, &overrides->items[i], card, config, &out->warnings, err) < 0)
            return -1;
        out->asks_on_demand.items[i] =
            config->layout == LAYOUT_ON_DEMAND && rule->mig.kind == MIG_SETTING_ON_DEMAND;
    }
    VEC_FOREACH(rule, &rules->list)
        warn_if_idle(rule, inventory, deciders, &out->warnings);
    return 0;
}
