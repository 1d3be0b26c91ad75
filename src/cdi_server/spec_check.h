/* Finding out what the spec should be now, at the least cost to the cards. The driver's files and /proc vouch
 * for the last discovery where they can. NVML is loaded only for the length of a check. */
#pragma once

#include "base/loop.h"
#include "cdi_server/source.h"

struct checker;

/* It has a spec or a failure. */
struct finding {
    char *spec;
    const char *driver_version;
    strings problems; /* as for spec_render */
    struct error failure;
};

typedef void checker_done_fn(const struct finding *finding, void *context);

struct checker *checker_new(struct event_base *loop, const struct spec_source *source, checker_done_fn *done,
                            void *context);
/* Runs the loop for a moment, if the NVML worker has yet to end. */
void checker_free(struct checker *checker);

/* One check at a time. `done` may run at once. */
void checker_check(struct checker *checker);
/* Whether files show a change since the last discovery began. It neither loads NVML nor wakes a card. */
bool checker_sees_change(const struct checker *checker);
/* Whether someone may have switched a MIG mode, and a check would be in no one's way. It asks no NVML. */
bool checker_suspects_switch(struct checker *checker);
