/* Lets a pure function ask for how long a condition has held, without a clock of its own.
 *
 * A condition is a state and the name of an object, such as "unused" and "team/gpucarve-1a2b". It holds for
 * as long as every run of the loop asks about it, and is forgotten by the first run that does not. */
#pragma once

#include "base/json.h"

/* A zeroed one is empty. */
struct timeline {
    int64_t now_ms;
    int64_t next_run_ms; /* how soon a wait of this run ends, or 0 if there is none */
    json_t *current;     /* since when each condition of this run has held */
    json_t *previous;    /* the same for the run before. NULL in the first run */
};

void timeline_begin_run(struct timeline *timeline, int64_t now_ms);
void timeline_clear(struct timeline *timeline);

/* Notes that the condition holds, and returns for how long it has. */
int64_t timeline_age_ms(struct timeline *timeline, const char *state, const char *name);
/* The same, but returns whether it has held for `wait_ms`. If not, it asks for another run by then. */
bool timeline_has_lasted(struct timeline *timeline, const char *state, const char *name, int64_t wait_ms);
/* Whether it held in the run before. */
bool timeline_held_before(const struct timeline *timeline, const char *state, const char *name);
/* Counts the condition from now. */
void timeline_restart(struct timeline *timeline, const char *state, const char *name);
/* Asks for another run within `wait_ms`, which is above 0. */
void timeline_run_within(struct timeline *timeline, int64_t wait_ms);
