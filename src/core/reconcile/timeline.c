#include "core/reconcile/timeline.h"

void timeline_begin_run(struct timeline *timeline, int64_t now_ms)
{
    json_decref(timeline->previous);
    *timeline = (struct timeline){.now_ms = now_ms, .current = json_object(), .previous = timeline->current};
}

void timeline_clear(struct timeline *timeline)
{
    json_decref(timeline->current);
    json_decref(timeline->previous);
    *timeline = (struct timeline){0};
}

static char *key_of(const char *state, const char *name)
{
    return xasprintf("%s %s", state, name);
}

int64_t timeline_age_ms(struct timeline *timeline, const char *state, const char *name)
{
    CLEANUP_FREE char *key = key_of(state, name);
    json_t *before = json_object_get(timeline->previous, key);
    const json_t *since =
        json_ensure(timeline->current, key, before ? json_incref(before) : json_integer(timeline->now_ms));

    return timeline->now_ms - json_integer_value(since);
}

bool timeline_has_lasted(struct timeline *timeline, const char *state, const char *name, int64_t wait_ms)
{
    int64_t left_ms = wait_ms - timeline_age_ms(timeline, state, name);

    if (left_ms > 0)
        timeline_run_within(timeline, left_ms);
    return left_ms <= 0;
}

bool timeline_held_before(const struct timeline *timeline, const char *state, const char *name)
{
    CLEANUP_FREE char *key = key_of(state, name);

    return json_object_get(timeline->previous, key);
}

void timeline_restart(struct timeline *timeline, const char *state, const char *name)
{
    CLEANUP_FREE char *key = key_of(state, name);

    json_object_set_new(timeline->current, key, json_integer(timeline->now_ms));
}

void timeline_run_within(struct timeline *timeline, int64_t wait_ms)
{
    if (!timeline->next_run_ms || wait_ms < timeline->next_run_ms)
        timeline->next_run_ms = wait_ms;
}
