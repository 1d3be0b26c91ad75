/* Decides when the changes that pods cause are worth rewriting ResourceSlices for.
 *
 * The API server keeps every recent version of a ResourceSlice, at some megabytes each, and one pod changes
 * the room attributes in all of a node's. Room that is published too low turns away pods that fit. Room
 * that is too high lets the scheduler search at length for a pod that cannot fit, and from Kubernetes 1.36 a
 * timeout on one node fails that attempt on all nodes. So:
 *
 *   - Room rises at once, to its exact value.
 *   - While pods leave in quick succession and none arrives, it is that of an empty node, for at most 10 s.
 *   - Room falls once no pod has come or gone for a few seconds.
 *   - A new slice's `uuid` is published at once for a lone pod, and in the pauses of a burst.
 *
 * Whatever is put off is published within a minute. Other changes, such as closing an offer, never wait. */
#pragma once

#include "core/dra/device.h"

/* A zeroed one has seen nothing. The JSON objects are sets of offer names or UUIDs. */
struct pacer {
    json_t *room_holds;   /* the held offers that the published room takes into account */
    json_t *held, *uuids; /* as last seen */
    json_t *published_uuids;

    unsigned changes;     /* of `held` and `uuids`, in this burst */
    unsigned uuid_writes; /* in this burst */
    unsigned departures;  /* in a row, with no arrival or pause between them */
    int64_t changed_ms, departed_ms, uuids_written_ms;
    int64_t emptying_since_ms; /* 0 unless the room is that of an empty node for that reason */
    int64_t deferred_since_ms; /* 0 while nothing is put off */
};

void pacer_clear(struct pacer *pacer);

struct pace {
    bool uuids_due;      /* write even if nothing has changed but the slices on the cards */
    int64_t again_in_ms; /* when to ask again; 0 if nothing is put off */
};

/* Sets the catalog's `room_holds`, which is valid until the next call. */
struct pace pacer_plan(struct pacer *pacer, struct catalog *catalog, int64_t now_ms);
/* Call it when that catalog is being written. */
void pacer_note_write(struct pacer *pacer);
