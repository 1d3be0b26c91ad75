#include "core/ledger/idle_clock.h"

#include <sys/param.h>

#define LONGEST_NOTICE_MS 900000
/* The first reading of a card has nothing to compare with, so one that is unknown is not worth telling. */
#define UNKNOWN_READINGS 3

int64_t idle_notice_ms(int64_t limit_ms)
{
    return MIN(limit_ms / 4, LONGEST_NOTICE_MS);
}

enum idle_step idle_clock_advance(struct idle_clock *clock, const struct device_usage *usage,
                                  int64_t limit_ms, int64_t now)
{
    bool changed = usage->used_mib != clock->used_mib || usage->processes != clock->processes;
    int64_t notice_ms = idle_notice_ms(limit_ms);

    if (usage->activity != ACTIVITY_IDLE || changed) {
        bool was_warned = clock->warned_at;

        *clock = (struct idle_clock){
            .used_mib = usage->used_mib,
            .processes = usage->processes,
            .unknown_readings = usage->activity == ACTIVITY_UNKNOWN ? clock->unknown_readings + 1 : 0};
        return was_warned                                    ? IDLE_CALL_OFF
               : clock->unknown_readings >= UNKNOWN_READINGS ? IDLE_CANNOT_MEASURE
                                                             : IDLE_WAIT;
    }
    clock->unknown_readings = 0;
    if (!clock->idle_since)
        clock->idle_since = now;
    /* If the time was raised after a warning, another is due. */
    if (now - clock->idle_since < limit_ms - notice_ms)
        return TAKE(clock->warned_at) ? IDLE_CALL_OFF : IDLE_WAIT;
    if (!clock->warned_at)
        return IDLE_WARN;
    return now - clock->idle_since >= limit_ms && now - clock->warned_at >= notice_ms ? IDLE_EVICT
                                                                                      : IDLE_WAIT;
}
