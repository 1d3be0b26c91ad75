#include "gpu/protocol.h"

#include "core/offer/card_config.h"

#include "core/card/action.h"

/* Calls have been seen to take 10 s on a busy node. */
#define DEFAULT_DEADLINE_MS 15000

static const char *const kind_words[] = {
    [ACTION_INSPECT] = "inspect",
    [ACTION_MIG_ON] = "mig-on",
    [ACTION_MIG_OFF] = "mig-off",
    [ACTION_CREATE_SLICE] = "create-slice",
    [ACTION_DESTROY_SLICE] = "destroy-slice",
    [ACTION_COMPUTE_EXCLUSIVE] = "compute-exclusive",
    [ACTION_COMPUTE_DEFAULT] = "compute-default",
    [ACTION_SET_INTERVAL] = "set-interval",
    NULL,
};

const struct field action_fields[] = {
    FIELD_ENUM(struct action, kind, "kind", kind_words),
    FIELD(struct action, profile_id, "profileId"),
    FIELD(struct action, start, "start"),
    FIELD_ENUM(struct action, interval, "interval", interval_words),
    {0},
};

int64_t nvml_deadline_ms(void)
{
    uint64_t ms;

    return parse_unsigned(getenv("GPUCARVE_NVML_DEADLINE_MS"), INT32_MAX, &ms) && ms ? (int64_t)ms
                                                                                     : DEFAULT_DEADLINE_MS;
}
