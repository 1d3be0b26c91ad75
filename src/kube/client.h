/* Requests to the API server. */
#pragma once

#include "kube/call.h"
#include "kube/path.h"

/* Takes over `body`, which may be NULL. `done` runs once, from the loop, within a deadline; if it is NULL, a
 * failure is logged. A 429 is retried as the server asks. A slow call holds up no other. A request is sent
 * again if its kept-alive connection closes unanswered, so a POST may find its own object there. */
void kube_call(struct kube *kube, enum kube_verb verb, const char *path, json_t *body, kube_reply_fn *done,
               void *context);
/* A GET that follows the pages, of 100 unless the path has a `limit`. The reply has all the `items`. */
void kube_list(struct kube *kube, const char *path, kube_reply_fn *done, void *context);

/* The same two for command-line tools: they run the loop until the reply has come, so they are not for use in
 * a callback. The caller owns `*out`; with NULL for `out` the reply is dropped. */
int kube_call_now(struct kube *kube, enum kube_verb verb, const char *path, json_t *body, json_t **out,
                  struct error *err);
int kube_list_now(struct kube *kube, const char *path, json_t **out, struct error *err);
