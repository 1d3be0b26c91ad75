/* The connection to the API server, over verified TLS, and the one kind of call that all others are made of.
 * Outside src/kube, make calls through kube/client.h or kube/informer.h. */
#pragma once

#include "base/http_status.h"
#include "base/json.h"
#include "base/loop.h"
#include "kube/verb.h"

struct kube;
struct call;

/* Exactly one of `reply` and `failure` is set. A failure's code is the HTTP status, or 0 with no answer. */
typedef void kube_reply_fn(json_t *reply, const struct error *failure, void *context);

/* With NULL for `kubeconfig`: $KUBECONFIG, else the pod's service account, else ~/.kube/config. With NULL for
 * `context`: the current one. */
int kube_new(struct event_base *loop, const char *kubeconfig, const char *context, struct kube **out,
             struct error *err);
/* Open calls are dropped. Its informers are freed first. Takes NULL. */
void kube_free(struct kube *kube);
DEFINE_CLEANUP(struct kube *, kube_free)

/* How long a call, or a page of a list, may take from now on. At first it is 15 s. */
void kube_set_deadline(struct kube *kube, int64_t ms);
/* The server's URL, for messages. */
const char *kube_server(const struct kube *kube);
/* Of the context or the service account, else "default". */
const char *kube_namespace(const struct kube *kube);

struct call_options {
    enum kube_verb verb;
    const char *path;
    const json_t *body;
    /* Makes it a list, which follows the pages. */
    bool paged;
    /* A 429 fails it at once. That is how a disruption budget refuses an eviction. */
    bool fails_when_throttled;
    /* What to keep of each item of a list, if not all of it. */
    json_t *(*keep)(json_t *item);
    /* Makes it a watch, which succeeds, with an empty reply, when the server ends it. An ERROR event fails
     * it. */
    void (*event)(const char *type, json_t *object, void *context);
    void (*accepted)(void *context); /* the server has taken the watch */
    int64_t watch_ms;
    kube_reply_fn *done;
    void *context;
};

/* The call is gone by the time that `done` runs. */
struct call *call_start(struct kube *kube, const struct call_options *options);
/* Its callbacks do not run again. Not for use in one of them. Takes NULL. */
void call_cancel(struct call *call);

struct event_base *kube_loop(const struct kube *kube);
