#include "node/state/trigger.h"

#include <sys/param.h>

/* A burst of requests ends after this pause, or when it has lasted BURST_MAX_MS. */
#define PAUSE_MS 100
#define BURST_MAX_MS 1000

struct trigger {
    void (*run)(void *context);
    void *context;
    struct timer *deadline, *after_burst;
    int64_t burst_began_ms; /* 0 outside a burst */
};

static void fire(void *context)
{
    struct trigger *trigger = context;

    trigger->burst_began_ms = 0;
    timer_cancel(trigger->after_burst);
    trigger->run(trigger->context);
}

struct trigger *trigger_new(struct event_base *loop, void (*run)(void *context), void *context)
{
    struct trigger *trigger = NEW(struct trigger, .run = run, .context = context);

    trigger->deadline = timer_new(loop, fire, trigger);
    trigger->after_burst = timer_new(loop, fire, trigger);
    return trigger;
}

void trigger_free(struct trigger *trigger)
{
    if (!trigger)
        return;
    timer_free(trigger->deadline);
    timer_free(trigger->after_burst);
    free(trigger);
}

void trigger_within(struct trigger *trigger, int64_t ms)
{
    timer_set_by(trigger->deadline, ms);
}

void trigger_now(struct trigger *trigger)
{
    trigger_within(trigger, 0);
}

void trigger_soon(struct trigger *trigger)
{
    if (!trigger->burst_began_ms)
        trigger->burst_began_ms = now_ms();
    timer_set(trigger->after_burst, MIN(PAUSE_MS, trigger->burst_began_ms + BURST_MAX_MS - now_ms()));
}
