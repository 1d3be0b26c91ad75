#include "controller/loops/claim_templates.h"

#include "base/log.h"

#include <sys/param.h>

/* A sweep waits this long after a change, which also lets the three watches catch up with one another. */
#define DELAY_MIN_MS 200
/* Or so many times as long as the last one took, since each looks at every pod. */
#define DELAY_PER_WORK 200
#define DELAY_MAX_MS 3000
#define OPEN_CALLS_MAX 16
#define RETRY_MS 3000

struct sweeper {
    const struct stock *stock;
    const struct claim_options *options;
    int64_t keep_ms, delay_ms;
    struct timer *timer;
    unsigned open_calls;
    /* When to act on each need that calls for it, by "NAMESPACE/NAME@VERSION". A need that changes thus
     * starts its wait anew. */
    json_t *due_ms;
};

static void on_done(UNUSED json_t *reply, const struct error *failure, void *context)
{
    struct sweeper *sweeper = context;

    if (failure && failure->code != HTTP_STATUS_CONFLICT && failure->code != HTTP_STATUS_NOT_FOUND)
        log_warning("cannot keep templates and group claims: %s", failure->message);
    sweeper->open_calls--;
    sweeper_wake(sweeper);
}

/* Whether to make a call now about something that has to wait `wait_ms` from when it is first seen. `earlier`
 * holds the last sweep's times. */
static bool is_due(struct sweeper *sweeper, const json_t *earlier, const char *key, const json_t *need,
                   int64_t wait_ms)
{
    CLEANUP_FREE char *subject =
        xasprintf("%s@%s", key, need ? json_string_at(need, "metadata.resourceVersion") : "");
    const json_t *known = json_object_get(earlier, subject);
    int64_t now = now_ms(), due = known ? json_integer_value(known) : now + wait_ms;
    bool act = due <= now && sweeper->open_calls < OPEN_CALLS_MAX;

    if (act)
        due = now + RETRY_MS;
    json_object_set_new(sweeper->due_ms, subject, json_integer(due));
    timer_set_by(sweeper->timer, MAX(due - now, sweeper->delay_ms));
    return act;
}

static void recover(struct sweeper *sweeper, const json_t *pod, const json_t *reference, const char *key)
{
    const char *name = json_string_at(pod, "metadata.name");
    json_auto_t *need = NULL;
    ERROR(err);

    if (claim_template_recover(pod_request_text(pod), reference, *sweeper->options, &need, &err) < 0) {
        log_warning("pod %s lacks %s: %s", name, key, err.message);
        return;
    }
    log_info("pod %s lacks %s, so it is made again", name, key);
    sweeper->open_calls++;
    stock_create(sweeper->stock, json_string_at(pod, "metadata.namespace"), need, on_done, sweeper);
}

/* Recovers what the pod lacks, and adds the keys of all that it refers to to `used`. */
static void sweep_pod(struct sweeper *sweeper, const json_t *earlier, const json_t *pod, json_t *used)
{
    const char *namespace = json_string_at(pod, "metadata.namespace");

    JSON_FOREACH(reference, json_at(pod, "resourceClaims")) {
        const char *name = claim_template_named_by(reference);
        CLEANUP_FREE char *key = name ? xasprintf("%s/%s", namespace, name) : NULL;

        if (!key || json_object_get(used, key))
            continue;
        if (!stock_find(sweeper->stock, namespace, name)) {
            if (stock_is_leaving(pod))
                continue;
            if (is_due(sweeper, earlier, key, NULL, 0))
                recover(sweeper, pod, reference, key);
        }
        json_object_set_new(used, key, json_true());
    }
}

static void sweep_needs(struct sweeper *sweeper, const json_t *earlier, const struct informer *informer,
                        const json_t *used)
{
    const char *key;
    json_t *need;

    json_object_foreach(informer_objects(informer), key, need) {
        bool unused = !json_object_get(used, key), marked = stock_is_marked(need);

        if (stock_is_leaving(need) || (!unused && !marked) ||
            !is_due(sweeper, earlier, key, need, unused ? sweeper->keep_ms / 2 : 0))
            continue;
        sweeper->open_calls++;
        if (unused && marked)
            stock_delete(sweeper->stock, need, on_done, sweeper);
        else
            stock_mark(sweeper->stock, need, unused, on_done, sweeper);
    }
}

static void sweep(void *context)
{
    struct sweeper *sweeper = context;

    if (!stock_is_known(sweeper->stock))
        return;

    json_auto_t *earlier = sweeper->due_ms, *used = json_object();
    int64_t start_us = now_us();
    const char *key;
    json_t *pod;

    sweeper->due_ms = json_object();
    json_object_foreach(informer_objects(sweeper->stock->pods), key, pod)
        sweep_pod(sweeper, earlier, pod, used);
    sweep_needs(sweeper, earlier, sweeper->stock->templates, used);
    sweep_needs(sweeper, earlier, sweeper->stock->group_claims, used);
    sweeper->delay_ms = MIN(MAX(DELAY_MIN_MS, DELAY_PER_WORK * (now_us() - start_us) / 1000), DELAY_MAX_MS);
}

struct sweeper *sweeper_new(struct event_base *loop, const struct stock *stock,
                            const struct claim_options *options, int64_t keep_ms)
{
    struct sweeper *sweeper =
        NEW(struct sweeper, .stock = stock, .options = options, .keep_ms = keep_ms, .delay_ms = DELAY_MIN_MS);

    sweeper->timer = timer_new(loop, sweep, sweeper);
    return sweeper;
}

void sweeper_free(struct sweeper *sweeper)
{
    if (!sweeper)
        return;
    timer_free(sweeper->timer);
    json_decref(sweeper->due_ms);
    free(sweeper);
}

void sweeper_wake(struct sweeper *sweeper)
{
    timer_set_by(sweeper->timer, sweeper->delay_ms);
}
