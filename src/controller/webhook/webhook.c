#include "controller/webhook/webhook.h"

#include "base/http_status.h"
#include "controller/webhook/budget_reviews.h"
#include "controller/webhook/group_check.h"
#include "controller/webhook/unschedulable_warning.h"
#include "controller/webhook/webhook_config.h"
#include "core/admission/admission.h"
#include "core/admission/kueue_pod.h"
#include "core/admission/kueue_workload.h"
#include "core/admission/review.h"
#include "core/api/pod.h"
#include "core/reconcile/groups.h"

#include <errno.h>
#include <event2/buffer.h>
#include <sys/queue.h>

/* Reviews that wait for a group check. Past this, pods are admitted unchecked, with the group's gate. */
#define PENDING_MAX 256

/* One request to the webhook. */
struct exchange {
    struct evhttp_request *http;
    struct admission_metrics *metrics;
    int64_t start_us;
};

/* A review of a group's member, with the answers that the check will choose from. */
struct pending_review {
    struct webhook *webhook;
    struct exchange exchange;
    char *uid;
    json_t *with_gate, *without_gate;
    struct group_check *check;
    LIST_ENTRY(pending_review) link;
};

struct webhook {
    struct runtime *runtime;
    struct unschedulable_warnings unschedulable;
    LIST_HEAD(, pending_review) pending;
    size_t pending_count;
};

static void count(const struct exchange *exchange, enum admission_result result)
{
    exchange->metrics->results[result]++;
    histogram_observe(&exchange->metrics->durations, now_us() - exchange->start_us);
}

/* Takes over `answer`. */
static void reply(const struct exchange *exchange, json_t *answer)
{
    CLEANUP_FREE char *body = json_print(answer);

    https_reply(exchange->http, HTTP_OK, "application/json", body);
    count(exchange, json_true_at(answer, "response.allowed") ? ADMISSION_ALLOWED : ADMISSION_REFUSED);
    json_decref(answer);
}

/* The caller clears the result. */
static struct admission_options options_for(const struct webhook *webhook, const char *namespace)
{
    const struct runtime *runtime = webhook->runtime;
    const struct cached_objects *objects = cluster_cache_objects(runtime->cache);
    struct admission_options options = {.leave = &runtime->options->leave,
                                        .tolerate = &runtime->options->tolerate,
                                        .limit_ranges = json_array(),
                                        .claims = runtime->claim_options,
                                        .placement = runtime->options->placement,
                                        .peers = runtime->options->peers};
    const char *key;
    json_t *object;

    json_object_foreach(objects->of[KIND_LIMIT_RANGE], key, object)
        if (streq(json_string_at(object, "metadata.namespace"), namespace))
            json_array_append(options.limit_ranges, object);
    json_object_foreach(objects->of[KIND_DEVICE_CLASS], key, object)
        options.kubernetes_maps_gpus |=
            streq(json_string_at(object, "spec.extendedResourceName"), RESOURCE_GPU);
    return options;
}

static void options_clear(struct admission_options *options)
{
    json_decref(options->limit_ranges);
}

/* The claim that the pod would have as a member of a group, or NULL. */
static const json_t *group_claim_of(const struct admission *admission)
{
    const char *name;
    json_t *object;

    json_object_foreach(admission->templates, name, object)
        if (claim_template_terms(object))
            return object;
    return NULL;
}

/* The stored claim of that name, or NULL. A stale cache has none. */
static const json_t *find_cached(const struct webhook *webhook, const char *namespace, const json_t *claim)
{
    const struct cluster_cache *cache = webhook->runtime->cache;
    CLEANUP_FREE char *key = xasprintf("%s/%s", namespace, json_string_at(claim, "metadata.name"));

    if (cluster_cache_stale_ms(cache, KIND_BIT(KIND_CLAIM)))
        return NULL;
    return json_object_get(cluster_cache_objects(cache)->of[KIND_CLAIM], key);
}

static json_t *allow_pod(const struct review *review, struct admission *admission, bool gated)
{
    pod_set_gate(admission->pod, GROUP_GATE, gated);
    return review_allow(review, admission->pod, &admission->warnings);
}

static void on_group_checked(const struct error *refusal, bool claim_is_ready, void *context)
{
    struct pending_review *pending = context;

    reply(&pending->exchange, refusal
                                  ? review_refuse(pending->uid, refusal->message)
                                  : json_incref(claim_is_ready ? pending->without_gate : pending->with_gate));
    LIST_REMOVE(pending, link);
    pending->webhook->pending_count--;
    json_decref(pending->with_gate);
    json_decref(pending->without_gate);
    free(pending->uid);
    free(pending);
}

static void review_pod(struct webhook *webhook, const struct exchange *exchange, const struct review *review)
{
    CLEANUP(options_clear) struct admission_options options = options_for(webhook, review->namespace);
    CLEANUP(admission_clear) struct admission admission = {0};
    json_auto_t *pod_id = json_digest_printed(review->uid);
    ERROR(err);

    options.pod_id = json_string_value(pod_id);
    if (admission_decide(review->object, &options, &admission, &err) < 0) {
        reply(exchange, review_refuse(review->uid, err.message));
        return;
    }
    kueue_pod_prepare(&admission, &options);
    unschedulable_warn(&webhook->unschedulable, webhook->runtime->cache, &admission, options.claims.flat);

    const json_t *claim = group_claim_of(&admission);
    bool needs_check = claim && !group_claim_is_ready(find_cached(webhook, review->namespace, claim),
                                                      claim_template_terms(claim));

    if (!needs_check || webhook->pending_count == PENDING_MAX) {
        reply(exchange, allow_pod(review, &admission, needs_check));
        return;
    }

    struct pending_review *pending =
        NEW(struct pending_review, .webhook = webhook, .exchange = *exchange, .uid = xstrdup(review->uid));

    pending->with_gate = allow_pod(review, &admission, true);
    pending->without_gate = allow_pod(review, &admission, false);
    pending->check = group_check_start(webhook->runtime->event_loop, webhook->runtime->kube,
                                       review->namespace, claim, on_group_checked, pending);
    LIST_INSERT_HEAD(&webhook->pending, pending, link);
    webhook->pending_count++;
}

/* Lets the manifest of a rewritten pod be applied again. */
static void review_pod_update(struct webhook *webhook, const struct exchange *exchange,
                              const struct review *review)
{
    json_auto_t *updated = admission_reapply(review->object, review->old_object);

    admission_reapply_scheduler(updated, review->old_object, &webhook->runtime->options->peers);
    reply(exchange, review_allow(review, updated, &(strings){0}));
}

/* It is only a warning, since the old members may be gone by the time that the new ones come. */
static void warn_of_other_terms(const struct webhook *webhook, const char *namespace,
                                struct admission *admission)
{
    const json_t *claim = group_claim_of(admission);
    const char *stored = claim ? json_string_at(find_cached(webhook, namespace, claim), "groupTerms") : NULL;

    if (stored && !streq(stored, claim_template_terms(claim)))
        strings_add(&admission->warnings,
                    "group \"%s\" has %s, so pods that want %s are refused until its members have left",
                    claim_template_group(json_string_at(claim, "metadata.name")), stored,
                    claim_template_terms(claim));
}

/* A workload that was stored with this very fault must still be free to scale, and to lose its finalizers. */
static bool is_old_fault(const struct admission_options *options, const struct review *review,
                         const struct error *fault)
{
    CLEANUP(admission_clear) struct admission before = {0};
    ERROR(err);

    return review->old_object && admission_decide_workload(review->old_object, options, &before, &err) < 0 &&
           streq(err.message, fault->message);
}

/* Refuses a workload whose pods would be refused. It changes only Kueue's Workloads. */
static void review_workload(struct webhook *webhook, const struct exchange *exchange,
                            const struct review *review)
{
    CLEANUP(options_clear) struct admission_options options = options_for(webhook, review->namespace);
    CLEANUP(admission_clear) struct admission admission = {0};
    ERROR(err);

    options.pod_id = "unused"; /* The result is only checked. */
    if (is_kueue_workload(review->object)) {
        json_auto_t *admitted = kueue_workload_admit(review->object, &options);

        reply(exchange, review_allow(review, admitted, &admission.warnings));
        return;
    }
    if (admission_decide_workload(review->object, &options, &admission, &err) == 0) {
        warn_of_other_terms(webhook, review->namespace, &admission);
        unschedulable_warn(&webhook->unschedulable, webhook->runtime->cache, &admission, options.claims.flat);
    } else if (is_old_fault(&options, review, &err)) {
        strings_add(&admission.warnings, "%s", err.message);
    } else {
        reply(exchange, review_refuse(review->uid, err.message));
        return;
    }
    reply(exchange, review_allow(review, review->object, &admission.warnings));
}

static void review_budget_pod(UNUSED struct webhook *webhook, const struct exchange *exchange,
                              const struct review *review)
{
    reply(exchange, budget_review_pod(review));
}

static void review_allocation(struct webhook *webhook, const struct exchange *exchange,
                              const struct review *review)
{
    reply(exchange, budget_review_allocation(webhook->runtime->cache, review));
}

static const struct {
    const char *path;
    void (*review)(struct webhook *webhook, const struct exchange *exchange, const struct review *review);
} routes[WEBHOOK_COUNT] = {
    [WEBHOOK_PODS] = {PATH_PODS, review_pod},
    [WEBHOOK_POD_UPDATES] = {PATH_POD_UPDATES, review_pod_update},
    [WEBHOOK_WORKLOADS] = {PATH_WORKLOADS, review_workload},
    [WEBHOOK_BUDGET_PODS] = {PATH_BUDGET_PODS, review_budget_pod},
    [WEBHOOK_ALLOCATIONS] = {PATH_ALLOCATIONS, review_allocation},
};

static void serve(struct webhook *webhook, enum webhook_kind kind, struct evhttp_request *http)
{
    const struct exchange exchange = {http, &webhook->runtime->metrics.admissions[kind], now_us()};
    struct evbuffer *body = evhttp_request_get_input_buffer(http);
    size_t length = evbuffer_get_length(body);
    CLEANUP(review_clear) struct review review = {0};
    ERROR(err);
    int result = review_parse((const char *)evbuffer_pullup(body, -1), length, &review, &err);

    evbuffer_drain(body, length);
    if (result == 0) {
        routes[kind].review(webhook, &exchange, &review);
    } else {
        /* Only with a 403 does the API server pass our text on to the pod's author. */
        https_reply(http, err.code == EMSGSIZE ? HTTP_STATUS_FORBIDDEN : HTTP_STATUS_BAD_REQUEST,
                    "text/plain", err.message);
        count(&exchange, ADMISSION_INVALID);
    }
}

bool webhook_handle(struct webhook *webhook, const char *path, struct evhttp_request *http)
{
    for (enum webhook_kind kind = 0; kind < WEBHOOK_COUNT; kind++)
        if (streq(path, routes[kind].path)) {
            serve(webhook, kind, http);
            return true;
        }
    return false;
}

struct webhook *webhook_new(struct runtime *runtime)
{
    return NEW(struct webhook, .runtime = runtime);
}

void webhook_free(struct webhook *webhook)
{
    if (!webhook)
        return;
    for (struct pending_review *pending = LIST_FIRST(&webhook->pending), *next; pending; pending = next) {
        next = LIST_NEXT(pending, link);
        group_check_cancel(pending->check);
        on_group_checked(NULL, false, pending);
    }
    unschedulable_warnings_clear(&webhook->unschedulable);
    free(webhook);
}
