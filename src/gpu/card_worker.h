/* The NVML worker's state for one card: the thread that makes its NVML calls, and its last description. */
#pragma once

#include "gpu/deadline_thread.h"
#include "gpu/xid_events.h"

struct card_worker;

/* For the card at NVML's `index`. With NULL for `xids`, it does not subscribe to the card's Xids. */
struct card_worker *card_worker_new(struct event_base *loop, const char *root, unsigned index,
                                    struct xid_events *xids);

/* Carries out the "action" of `request` on the card of its "uuid"; with NULL, it only reads the card. The
 * result has the "card" if it could be read. */
void card_worker_submit(struct card_worker *card_worker, json_t *request, deadline_thread_done_fn *done,
                        void *context);

/* For a request to "measure", whose result has the "load", or to "limit". The card is not read again. */
void card_worker_ask(struct card_worker *card_worker, json_t *request, deadline_thread_done_fn *done,
                     void *context);

/* The card as the last job left it, with its "failure" if that could not read it. NULL before the first. */
json_t *card_worker_card(const struct card_worker *card_worker);
