/* A station: the worker's place for one card. It has the card's lane, and the last that was heard of it. */
#pragma once

#include "gpu/deadline_thread.h"
#include "gpu/xid_events.h"

struct station;

/* For the card at NVML's `index`. With NULL for `xids`, it asks for none. */
struct station *station_new(struct event_base *loop, const char *root, unsigned index, struct xids *xids);

/* Carries out the "action" of `request` on the card of its "uuid"; with NULL, it only reads the card. The
 * result has the "card" if it could be read. */
void station_submit(struct station *station, json_t *request, lane_done_fn *done, void *context);

/* For a request to measure. The result has the "load". */
void station_measure(struct station *station, json_t *request, lane_done_fn *done, void *context);

/* The card as the last job left it, with its "failure" if that could not read it. NULL before the first. */
json_t *station_card(const struct station *station);
