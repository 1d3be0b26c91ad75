/* Works out what the spec should be now, while touching the cards as little as possible. If the driver's
 * files and /proc show no change, the last discovery still holds. NVML is loaded only for the length of a
 * check. */
#pragma once

#include "base/loop.h"
#include "cdi_server/source.h"

struct spec_checker;

/* It has a spec or a failure. */
struct spec_check_result {
    char *spec;
    const char *driver_version;
    strings problems; /* as for spec_render */
    struct error failure;
};

typedef void spec_checker_done_fn(const struct spec_check_result *result, void *context);

struct spec_checker *spec_checker_new(struct event_base *loop, const struct spec_source *source,
                                      spec_checker_done_fn *done, void *context);
/* Runs the loop for a moment, if the NVML worker has yet to end. */
void spec_checker_free(struct spec_checker *checker);

/* One check at a time. `done` may run at once. */
void spec_checker_check(struct spec_checker *checker);
/* Whether files show a change since the last discovery began. It neither loads NVML nor wakes a card. */
bool spec_checker_sees_change(const struct spec_checker *checker);
/* Whether someone may have switched a MIG mode, and checking now cannot block a driver unload. It does not
 * call NVML. */
bool spec_checker_suspects_switch(struct spec_checker *checker);
