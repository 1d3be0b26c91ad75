#include "core/admission/volcano_limits.h"

#include "base/quantity.h"
#include "core/request/resource_names.h"

#include <inttypes.h>

#define FACTOR_HINT                                                                                          \
    "it counts blocks of webhook.volcano.memoryFactor MiB, which is %" PRIu64 " in this cluster"

json_t *volcano_limits_of(const json_t *container, const struct peer_settings *settings)
{
    json_auto_t *written = json_object();
    bool any = false;

    for (enum volcano_limit limit = 0; limit < VOLCANO_LIMIT_COUNT; limit++) {
        const char *name = volcano_name(settings, limit);
        json_t *amount = json_object_get(json_at(container, "resources.limits"), name);

        if (!json_is_string(amount))
            continue;
        json_object_set(written, name, amount);
        any |= !amount_is_zero(json_string_value(amount));
    }
    return any ? TAKE(written) : NULL;
}

static int read_amounts(const json_t *written, const struct peer_settings *settings, uint64_t *amounts,
                        struct error *err)
{
    static const uint64_t most[] = {CLAIM_PIECES_MAX, IMPLAUSIBLE_MIB - 1, 100, 100};

    for (enum volcano_limit limit = 0; limit < VOLCANO_LIMIT_COUNT; limit++) {
        const char *name = volcano_name(settings, limit),
                   *text = json_string_value(json_object_get(written, name));
        struct quantity amount = {.whole = true};

        if (text && quantity_parse(text, &amount, err) < 0)
            return error_wrap(err, "%s", name);
        if (!amount.whole || amount.value > most[limit]) {
            error_format(err, 0, "%s cannot be \"%.40s\"", name, text);
            return error_hint(err, "write a whole number up to %" PRIu64 ", with no unit", most[limit]);
        }
        amounts[limit] = amount.value;
    }
    return 0;
}

static void set_amount(json_t *limits, const char *name, uint64_t amount)
{
    if (amount)
        json_object_set_new(limits, name, json_sprintf("%" PRIu64, amount));
}

int volcano_limits_translate(const json_t *written, const struct peer_settings *settings, json_t **out,
                             struct error *err)
{
    uint64_t amounts[VOLCANO_LIMIT_COUNT] = {0};
    uint64_t factor = settings->volcano_memory_factor ? settings->volcano_memory_factor : 1;

    *out = NULL;
    if (read_amounts(written, settings, amounts, err) < 0)
        return -1;
    if (!json_object_get(written, volcano_name(settings, VOLCANO_NUMBER)))
        amounts[VOLCANO_NUMBER] = json_object_get(written, volcano_name(settings, VOLCANO_MEMORY)) != NULL;
    if (!amounts[VOLCANO_NUMBER])
        return 0;

    uint64_t mib = amounts[VOLCANO_MEMORY] * factor;

    if (mib && (mib < MEMORY_MIN_MIB || mib >= IMPLAUSIBLE_MIB)) {
        error_format(err, 0, "\"%s: %" PRIu64 "\" is %" PRIu64 " MiB, and no piece is that %s",
                     volcano_name(settings, VOLCANO_MEMORY), amounts[VOLCANO_MEMORY], mib,
                     mib < MEMORY_MIN_MIB ? "small" : "large");
        return error_hint(err, FACTOR_HINT, factor);
    }
    *out = json_object();
    set_amount(*out, RESOURCE_GPU, amounts[VOLCANO_NUMBER]);
    set_amount(*out, RESOURCE_GPUMEM, mib);
    set_amount(*out, RESOURCE_GPUCORES, amounts[VOLCANO_CORES]);
    if (!mib)
        set_amount(*out, RESOURCE_GPUMEM_PERCENTAGE,
                   amounts[VOLCANO_PERCENTAGE] ? amounts[VOLCANO_PERCENTAGE] : 100);
    return 0;
}
