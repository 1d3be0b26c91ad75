/* A quick check of the one thing that can change with no sign in /proc: the MIG mode of a card with no
 * slice.
 *
 * A container's start waits for it, so it is a bare fork that makes two NVML calls a card. Starting the
 * worker and describing every card costs several times as much. */
#pragma once

#include "base/loop.h"
#include "core/card/card.h"

struct mig_mode_check;

/* `same` is false if a mode has changed, and also if NVML failed or did not answer within `deadline_ms`. */
struct mig_mode_check *mig_mode_check_new(struct event_base *loop, const char *driver_root,
                                          int64_t deadline_ms, void (*done)(bool same, void *context),
                                          void *context);
void mig_mode_check_free(struct mig_mode_check *mode_check);

/* One at a time. If no card needs it, NVML is not loaded and `done` runs at once. */
void mig_mode_check_run(struct mig_mode_check *mode_check, const struct inventory *known);
