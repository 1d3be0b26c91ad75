#include "core/policy/policy.h"

#include "core/policy/device_plugin_config.h"
#include "core/policy/native_policy.h"

/* At most one of the three formats is set. */
struct policy {
    struct native_policy rules;
    struct device_plugin_config *plugin_file;
    struct mig_configs *mig_configs;
    strings warnings;
};

/* Whether the file has a top-level key that is `wanted`, or a typo of it. */
static bool has_key_like(const struct yaml *root, const char *wanted)
{
    VEC_FOREACH(node, &root->children)
        if (closest_word(node->key, (const char *const[]){wanted, NULL}))
            return true;
    return false;
}

static int read_format(struct config_file *config, struct policy *policy, struct error *err)
{
    const struct yaml *root = &config->root;

    if (!root->children.count)
        return 0;
    if (after_prefix(config_text(root, "version"), "gpucarve") || has_key_like(root, "cards"))
        return native_policy_read(config, &policy->rules, err);
    if (has_key_like(root, "mig-configs"))
        return mig_configs_read(config, &policy->mig_configs, err);
    return device_plugin_config_read(config, &policy->plugin_file, err);
}

int policy_parse_key(const char *name, const char *key, const char *data, size_t length, struct policy **out,
                     struct error *err)
{
    CLEANUP(config_clear) struct config_file config = {0};
    CLEANUP(policy_freep) struct policy *policy = xcalloc(1, sizeof(*policy));

    if (config_open(name, key, data, length, &config, err) < 0 || read_format(&config, policy, err) < 0)
        return -1;
    policy->warnings = TAKE(config.warnings);
    *out = TAKE(policy);
    return 0;
}

void policy_free(struct policy *policy)
{
    if (!policy)
        return;
    native_policy_clear(&policy->rules);
    device_plugin_config_free(policy->plugin_file);
    mig_configs_free(policy->mig_configs);
    strings_clear(&policy->warnings);
    free(policy);
}

static const char *why_never_offered(const struct card *card)
{
    if (card->failure)
        return card->failure;
    if (!card->product)
        return "its model is not known";
    return card_is_display(card) ? "it is a display card" : NULL;
}

/* A decision for each card: final for one that cannot be offered, and else for the format to fill in. */
static void start_decisions(const struct inventory *inventory, struct decisions *out)
{
    VEC_FOREACH(card, &inventory->cards) {
        const char *reason = why_never_offered(card);

        VEC_PUSH(&out->card_configs, {.excluded = reason != NULL, .resource_name = xstrdup(RESOURCE_GPU)});
        VEC_PUSH(&out->reasons, xstrdup(reason));
        VEC_PUSH(&out->share_sources, NULL);
        VEC_PUSH(&out->by_mig_config, false);
        VEC_PUSH(&out->asks_on_demand, false);
    }
}

static int find_overrides(const struct policy *policy, const struct mig_choice *choice,
                          const struct inventory *inventory, mig_settings *out, strings *warnings,
                          struct error *err)
{
    struct mig_choice chosen = choice && choice->name ? *choice : (struct mig_choice){0};

    if (!chosen.file)
        chosen.file = policy->mig_configs;
    if (chosen.name || chosen.file)
        return mig_choice_settings(&chosen, inventory, out, warnings, err);
    while (out->count < inventory->cards.count)
        VEC_PUSH(out, {0});
    return 0;
}

static void note_overrides(const mig_settings *overrides, struct decisions *out)
{
    for (size_t i = 0; i < overrides->count; i++) {
        if (overrides->items[i].kind == MIG_SETTING_NONE || out->card_configs.items[i].excluded)
            continue;

        CLEANUP_FREE char *reason = out->reasons.items[i];
        out->reasons.items[i] = xasprintf("%s; layout from %s", reason, overrides->items[i].where);
        out->by_mig_config.items[i] = true;
    }
}

int policy_decide(const struct policy *policy, const struct mig_choice *choice,
                  const struct inventory *inventory, struct decisions *out, struct error *err)
{
    static const struct policy default_policy;
    CLEANUP(decisions_clear) struct decisions decisions = {0};
    CLEANUP(mig_settings_clear) mig_settings overrides = {0};

    if (!policy)
        policy = &default_policy;
    VEC_FOREACH(warning, &policy->warnings)
        strings_add(&decisions.warnings, "%s", *warning);
    start_decisions(inventory, &decisions);

    if (find_overrides(policy, choice, inventory, &overrides, &decisions.warnings, err) < 0)
        return -1;
    if (policy->plugin_file
            ? device_plugin_config_decide(policy->plugin_file, inventory, &overrides, &decisions, err) < 0
            : native_policy_decide(&policy->rules, inventory, &overrides, &decisions, err) < 0)
        return -1;
    note_overrides(&overrides, &decisions);
    *out = TAKE(decisions);
    return 0;
}

int policy_apply(const struct policy *policy, const struct inventory *inventory, card_configs *out,
                 strings *warnings, struct error *err)
{
    CLEANUP(decisions_clear) struct decisions decisions = {0};

    if (policy_decide(policy, NULL, inventory, &decisions, err) < 0)
        return -1;
    for (size_t i = 0; warnings && i < decisions.warnings.count; i++)
        VEC_PUSH(warnings, TAKE(decisions.warnings.items[i]));
    *out = TAKE(decisions.card_configs);
    return 0;
}
