#include "controller/webhook/webhook.h"

#include "controller/webhook/template_supply.h"
#include "controller/webhook/unschedulable_warning.h"
#include "core/admission/review.h"

#include <event2/buffer.h>
#include <sys/queue.h>

/* Reviews that wait for the API server. Each has a connection, unless its client has gone. */
#define WAITING_MAX 1024

/* A pod that is admitted as soon as its needs exist. */
struct waiter {
    struct webhook *webhook;
    struct evhttp_request *http;
    char *uid, *namespace;
    bool dry_run;
    json_t *answer, *needs;
    void *next_need; /* an iterator over them */
    struct supply *supply;
    LIST_ENTRY(waiter) link;
};

struct webhook {
    struct event_base *loop;
    const struct stock *stock;
    const struct admission_options *options;
    struct foresight *foresight;
    LIST_HEAD(, waiter) waiters;
    size_t waiter_count;
};

/* Takes over `answer`. */
static void reply(struct evhttp_request *http, json_t *answer)
{
    CLEANUP_FREE char *body = json_print(answer);

    https_reply(http, HTTP_OK, "application/json", body);
    json_decref(answer);
}

/* Answers a request that is no review, and then returns false. */
static bool receive(struct evhttp_request *http, struct review *out)
{
    struct evbuffer *body = evhttp_request_get_input_buffer(http);
    size_t length = evbuffer_get_length(body);
    ERROR(err);
    int result = review_parse((const char *)evbuffer_pullup(body, -1), length, out, &err);

    evbuffer_drain(body, length);
    if (result < 0)
        https_reply(http, HTTP_BADREQUEST, "text/plain", err.message);
    return result == 0;
}

static void release(struct waiter *waiter, const struct error *failure)
{
    reply(waiter->http, failure ? review_refuse(waiter->uid, failure->message) : TAKE(waiter->answer));
    LIST_REMOVE(waiter, link);
    waiter->webhook->waiter_count--;
    supply_abandon(waiter->supply);
    json_decref(waiter->answer);
    json_decref(waiter->needs);
    free(waiter->uid);
    free(waiter->namespace);
    free(waiter);
}

static void supply_next(const struct error *failure, void *context)
{
    struct waiter *waiter = context;
    struct order order = {.stock = waiter->webhook->stock,
                          .namespace = waiter->namespace,
                          .dry_run = waiter->dry_run,
                          .done = supply_next,
                          .context = waiter};

    waiter->supply = NULL;
    while (!failure && (order.need = json_object_iter_value(waiter->next_need))) {
        waiter->next_need = json_object_iter_next(waiter->needs, waiter->next_need);
        if (!supply_is_at_hand(&order)) {
            waiter->supply = supply_start(waiter->webhook->loop, &order);
            return;
        }
    }
    release(waiter, failure);
}

void webhook_review_pod(struct webhook *webhook, struct evhttp_request *http)
{
    CLEANUP(review_clear) struct review review = {0};
    CLEANUP(admission_clear) struct admission admission = {0};
    ERROR(err);

    if (webhook->waiter_count == WAITING_MAX) {
        https_reply(http, HTTP_SERVUNAVAIL, "text/plain", "too many pods wait for the API server");
        return;
    }
    if (!receive(http, &review))
        return;
    if (admission_decide(review.object, webhook->options, &admission, &err) < 0) {
        reply(http, review_refuse(review.uid, err.message));
        return;
    }
    foresight_warn(webhook->foresight, &admission.pod_request, &admission.warnings);

    struct waiter *waiter =
        NEW(struct waiter, .webhook = webhook, .http = http, .uid = xstrdup(review.uid),
            .namespace = xstrdup(review.namespace), .dry_run = review.dry_run,
            .answer = review_allow(&review, admission.pod, &admission.warnings),
            .needs = json_incref(admission.needs), .next_need = json_object_iter(admission.needs));

    LIST_INSERT_HEAD(&webhook->waiters, waiter, link);
    webhook->waiter_count++;
    supply_next(NULL, waiter);
}

void webhook_review_pod_update(struct evhttp_request *http)
{
    CLEANUP(review_clear) struct review review = {0};

    if (!receive(http, &review))
        return;

    json_auto_t *updated = admission_reapply(review.object, review.old_object);
    reply(http, review_allow(&review, updated, &(strings){0}));
}

/* It is no refusal: the old members may be gone by the time that the new ones come. */
static void warn_of_disagreement(const struct webhook *webhook, const char *namespace,
                                 struct admission *admission)
{
    const char *name;
    json_t *need;

    json_object_foreach(admission->needs, name, need) {
        const json_t *seen = stock_find(webhook->stock, namespace, name);

        if (claim_template_terms(seen) && claim_template_terms(need) &&
            !streq(claim_template_terms(seen), claim_template_terms(need)))
            strings_add(&admission->warnings,
                        "group \"%s\" has %s, so pods that want %s are refused until its members have left",
                        claim_template_group(name), claim_template_terms(seen), claim_template_terms(need));
    }
}

/* A workload that was stored with its fault must still be free to scale, and to lose its finalizers. */
static bool is_old_fault(const struct webhook *webhook, const struct review *review,
                         const struct error *fault)
{
    CLEANUP(admission_clear) struct admission before = {0};
    ERROR(err);

    return review->old_object &&
           admission_decide_workload(review->old_object, webhook->options, &before, &err) < 0 &&
           streq(err.message, fault->message);
}

void webhook_review_workload(struct webhook *webhook, struct evhttp_request *http)
{
    CLEANUP(review_clear) struct review review = {0};
    CLEANUP(admission_clear) struct admission admission = {0};
    ERROR(err);

    if (!receive(http, &review))
        return;
    if (admission_decide_workload(review.object, webhook->options, &admission, &err) == 0) {
        warn_of_disagreement(webhook, review.namespace, &admission);
        foresight_warn(webhook->foresight, &admission.pod_request, &admission.warnings);
    } else if (is_old_fault(webhook, &review, &err)) {
        strings_add(&admission.warnings, "%s", err.message);
    } else {
        reply(http, review_refuse(review.uid, err.message));
        return;
    }
    reply(http, review_allow(&review, review.object, &admission.warnings));
}

struct webhook *webhook_new(struct event_base *loop, struct kube *kube, const struct stock *stock,
                            const struct admission_options *options)
{
    return NEW(struct webhook, .loop = loop, .stock = stock, .options = options,
               .foresight = foresight_new(kube));
}

void webhook_free(struct webhook *webhook)
{
    ERROR(stopping);

    error_format(&stopping, 0, "the controller is stopping; try again");
    while (webhook && !LIST_EMPTY(&webhook->waiters))
        release(LIST_FIRST(&webhook->waiters), &stopping);
    foresight_free(webhook ? webhook->foresight : NULL);
    free(webhook);
}
