#include "core/policy/native_policy.h"

#include "base/quantity.h"
#include "core/request/resource_names.h"

#include <strings.h>

static const char *const versions[] = {"gpucarve.io/v1", NULL};

static const struct key match_keys[] = {
    {.name = "index", .type = VALUE_OTHER},
    {.name = "uuid", .type = VALUE_OTHER},
    {.name = "product", .type = VALUE_OTHER},
    {0},
};

static const struct key mps_keys[] = {
    {.name = "replicas", .type = VALUE_NUMBER},
    {.name = "sizes", .type = VALUE_OTHER},
    {.name = "failRequestsGreaterThanOne", .type = VALUE_BOOL},
    {0},
};

static const struct key time_slicing_keys[] = {
    {.name = "replicas", .type = VALUE_NUMBER, .required = true},
    {.name = "interval", .type = VALUE_TEXT, .choices = interval_words},
    {.name = "failRequestsGreaterThanOne", .type = VALUE_BOOL},
    {0},
};

static const struct key rule_keys[] = {
    {.name = "match", .type = VALUE_MAP, .keys = match_keys},
    {.name = "exclude", .type = VALUE_BOOL},
    {.name = "mig", .type = VALUE_OTHER},
    {.name = "mps", .type = VALUE_OTHER, .keys = mps_keys},
    {.name = "timeSlicing", .type = VALUE_MAP, .keys = time_slicing_keys},
    {.name = "resourceName", .type = VALUE_TEXT},
    {.name = "allowReset", .type = VALUE_BOOL},
    {.name = "memory", .type = VALUE_TEXT},
    {0},
};

static const struct key top_keys[] = {
    {.name = "version", .type = VALUE_TEXT, .choices = versions},
    {.name = "cards", .type = VALUE_MAPS, .keys = rule_keys, .may_be_empty = true},
    {0},
};

static void rule_clear(struct rule *rule)
{
    free(rule->where);
    VEC_FREE(&rule->match.indexes);
    strings_clear(&rule->match.uuids);
    free(rule->match.products);
    mig_setting_clear(&rule->mig);
    VEC_FREE(&rule->shares.sizes_mib);
    free(rule->resource_name);
}

void native_policy_clear(struct native_policy *rules)
{
    VEC_CLEAR(&rules->list, rule_clear);
}

static int read_match(const struct config_file *file, const struct yaml *map, struct match *match,
                      struct error *err)
{
    struct config_items indexes = config_one_or_many(yaml_get(map, "index"));
    struct config_items uuids = config_one_or_many(yaml_get(map, "uuid"));
    struct config_items products = config_one_or_many(yaml_get(map, "product"));
    CLEANUP(text_clear) struct text globs = {0};

    VEC_FOREACH(part, &map->children)
        if (!config_one_or_many(part).count)
            return config_fail(file, part, err,
                               "\"%s\" is an empty list, which no card can match\n  remove the rule",
                               part->key);
    VEC_FOREACH(item, &indexes)
        if (!config_parse_number(item, VEC_PUSH(&match->indexes, 0)))
            return config_fail(file, item, err,
                               "\"%s\" is not the index of a GPU\n  write a list such as [0, 1]",
                               config_show(item));
    VEC_FOREACH(item, &uuids) {
        if (!item->text || strncasecmp(item->text, "GPU-", 4) != 0)
            return config_fail(
                file, item, err,
                "\"%s\" is not the UUID of a card\n  it starts with \"GPU-\", as nvidia-smi -L shows",
                config_show(item));
        strings_add(&match->uuids, "%s", item->text);
    }
    VEC_FOREACH(item, &products) {
        if (!item->text || !item->text[strspn(item->text, ", ")])
            return config_fail(file, item, err,
                               "\"product\" must name a model\n  write a glob such as \"*A100*\"");
        text_join(&globs, ",", "%s", item->text);
        if (check_pattern_length(file, yaml_get(map, "product"), globs.length, err) < 0)
            return -1;
    }
    match->products = TAKE(globs).data;
    return 0;
}

static int read_mig(const struct config_file *file, const struct yaml *node, struct mig_setting *setting,
                    struct error *err)
{
    bool on;

    if (!node->text)
        return mig_setting_read(file, node, setting, err);
    if (strcasecmp(node->text, "on-demand") == 0)
        setting->kind = MIG_SETTING_ON_DEMAND;
    else if (strcasecmp(node->text, "keep") == 0)
        setting->kind = MIG_SETTING_KEEP;
    else if (config_parse_bool(node, &on) && !on)
        setting->kind = MIG_SETTING_OFF;
    else
        return config_fail(
            file, node, err,
            "\"mig\" cannot be \"%s\"\n  write on-demand, keep, off, or a layout such as {1g.10gb: 7}",
            node->text);
    setting->where = config_where(file, node);
    return 0;
}

static int read_mib(const struct config_file *file, const struct yaml *node, uint64_t *out, struct error *err)
{
    struct quantity bytes;

    if (quantity_parse(config_show(node), &bytes, err) < 0)
        return error_wrap(err, "%s:%u", file->name, node->line);
    if (bytes.value < MEMORY_MIN_MIB * MIB)
        return config_fail(file, node, err, "\"%s\" is less than the %dMi that CUDA itself needs\n  %s",
                           node->text, MEMORY_MIN_MIB,
                           node->text[strspn(node->text, "0123456789.")]
                               ? "write 256Mi or more"
                               : "a bare number counts bytes; write a unit, as in 4096Mi or 4Gi");
    *out = (bytes.value + MIB - 1) / MIB;
    return 0;
}

static int compare_sizes(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static int read_sizes(const struct config_file *file, const struct yaml *node, struct share_config *shares,
                      struct error *err)
{
    struct config_items sizes = config_one_or_many(node);

    if (!sizes.count || sizes.count > MPS_CLIENTS_MAX)
        return config_fail(file, node, err,
                           "\"sizes\" takes from 1 to %d sizes\n  write a list such as [2Gi, 6Gi]",
                           MPS_CLIENTS_MAX);
    VEC_FOREACH(size, &sizes) {
        uint64_t *mib = VEC_PUSH(&shares->sizes_mib, 0);

        if (read_mib(file, size, mib, err) < 0)
            return -1;
        for (const uint64_t *earlier = shares->sizes_mib.items; earlier < mib; earlier++)
            if (*earlier == *mib)
                return config_fail(
                    file, size, err,
                    "the size %s is given twice\n  list it once: a card gives as many of each as fit",
                    size->text);
    }
    VEC_SORT(&shares->sizes_mib, compare_sizes);
    return 0;
}

static int read_equal_shares(struct config_file *file, const struct yaml *map, enum sharing sharing,
                             struct rule *rule, struct error *err)
{
    struct share_config shares = {
        .sharing = sharing,
        .one_at_a_time = config_bool(map, "failRequestsGreaterThanOne", false),
        .interval = config_choice(map, "interval", interval_words),
    };

    if (read_replicas(file, map, sharing, &shares.replicas, err) < 0)
        return -1;
    if (shares.replicas == 1)
        rule->never_shared = true;
    else
        rule->shares = shares;
    return 0;
}

static int read_mps(struct config_file *file, const struct yaml *node, struct rule *rule, struct error *err)
{
    const struct yaml *sizes = yaml_get(node, "sizes"), *one = yaml_get(node, "failRequestsGreaterThanOne");
    bool on = true;

    if (node->kind != YAML_MAP && !config_parse_bool(node, &on))
        return config_fail(file, node, err,
                           "\"mps\" cannot be \"%s\"\n  write {replicas: 4}, {sizes: [2Gi, 6Gi]}, on or off",
                           config_show(node));
    if (yaml_get(node, "replicas")) {
        if (sizes)
            return config_fail(file, sizes, err,
                               "\"sizes\" and \"replicas\" exclude each other\n  keep one of them");
        return read_equal_shares(file, node, SHARING_MPS, rule, err);
    }
    if (one)
        return config_fail(file, one, err, "\"%s\" is about equal shares\n  add \"replicas\", or remove it",
                           one->key);
    rule->never_shared = !on;
    rule->shares.sharing = on ? SHARING_MPS : SHARING_NONE;
    return sizes ? read_sizes(file, sizes, &rule->shares, err) : 0;
}

static int read_sharing(struct config_file *file, const struct yaml *map, struct rule *rule,
                        struct error *err)
{
    const struct yaml *mps = yaml_get(map, "mps"), *time_slicing = yaml_get(map, "timeSlicing");

    if (mps && read_mps(file, mps, rule, err) < 0)
        return -1;
    if (!time_slicing)
        return 0;
    if (rule->shares.sharing == SHARING_MPS)
        return config_fail(file, time_slicing, err,
                           "a card has one way of sharing\n  keep either \"mps\" or \"timeSlicing\"");
    return read_equal_shares(file, time_slicing, SHARING_TIME_SLICING, rule, err);
}

static int read_rule(struct config_file *file, const struct yaml *map, struct rule *rule, struct error *err)
{
    const struct yaml *match = yaml_get(map, "match"), *mig = yaml_get(map, "mig");
    const struct yaml *name = yaml_get(map, "resourceName"), *memory = yaml_get(map, "memory");

    rule->where = config_where(file, map);
    rule->exclude = config_bool(map, "exclude", false);
    rule->allows_reset = config_bool(map, "allowReset", false);
    rule->forbids_reset = !config_bool(map, "allowReset", true);

    VEC_FOREACH(node, &map->children)
        if (rule->exclude && node != match && !streq(node->key, "exclude"))
            return config_fail(file, node, err,
                               "\"%s\" means nothing for a card that is excluded\n  remove it, or start "
                               "another rule with \"- \"",
                               node->key);
    if ((match && read_match(file, match, &rule->match, err) < 0) ||
        (mig && read_mig(file, mig, &rule->mig, err) < 0) ||
        (memory && read_mib(file, memory, &rule->memory_mib, err) < 0) ||
        read_sharing(file, map, rule, err) < 0)
        return -1;
    return name ? read_resource_name(file, name, rule->shares.replicas ? ".shared" : "", &rule->resource_name,
                                     err)
                : 0;
}

int native_policy_read(struct config_file *file, struct native_policy *out, struct error *err)
{
    if (config_check(file, top_keys, err) < 0)
        return -1;

    struct config_items cards = config_one_or_many(yaml_get(&file->root, "cards"));
    VEC_FOREACH(map, &cards)
        if (read_rule(file, map, VEC_PUSH(&out->list, {0}), err) < 0)
            return -1;
    return 0;
}
