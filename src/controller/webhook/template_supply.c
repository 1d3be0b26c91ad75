#include "controller/webhook/template_supply.h"

#include "core/api/pod.h"

/* Within the 10 s that the API server waits for the webhook. */
#define PATIENCE_MS 7000
#define RETRY_MS 200
/* For a pod that has been admitted to be stored, and so to show as a member of its group. */
#define STORING_MS 1000

struct supply {
    struct order order;
    const char *name;
    struct timer *timer;
    int64_t deadline_ms;
    json_t *seen; /* what stands in the need's place */
    char *waited; /* the version of that which has been marked for STORING_MS */
};

bool supply_is_at_hand(const struct order *order)
{
    const json_t *seen =
        stock_find(order->stock, order->namespace, json_string_at(order->need, "metadata.name"));

    if (order->dry_run && !claim_template_terms(order->need))
        return true;
    return seen && !stock_is_marked(seen) && !stock_is_leaving(seen) &&
           streq(claim_template_terms(seen), claim_template_terms(order->need));
}

void supply_abandon(struct supply *supply)
{
    if (!supply)
        return;
    timer_free(supply->timer);
    json_decref(supply->seen);
    free(supply->waited);
    free(supply);
}

static void finish(struct supply *supply, const struct error *failure)
{
    struct order order = supply->order;

    supply_abandon(supply);
    order.done(failure, order.context);
}

static void fail(struct supply *supply, const char *reason)
{
    ERROR(err);

    error_format(&err, 0, "cannot prepare %s %s: %s", json_string_at(supply->order.need, "kind"),
                 supply->name, reason);
    finish(supply, &err);
}

static void look_again(struct supply *supply, int64_t delay_ms)
{
    if (now_ms() + delay_ms > supply->deadline_ms)
        fail(supply, "it is still being changed or deleted; try again");
    else
        timer_set(supply->timer, delay_ms);
}

/* After a write that clears the way. */
static void on_cleared(UNUSED json_t *reply, const struct error *failure, void *supply)
{
    if (!failure || failure->code == HTTP_STATUS_CONFLICT || failure->code == HTTP_STATUS_NOT_FOUND)
        look_again(supply, 0);
    else
        fail(supply, failure->message);
}

static void on_unmarked(json_t *reply, const struct error *failure, void *supply)
{
    if (failure)
        on_cleared(reply, failure, supply);
    else
        finish(supply, NULL);
}

static void on_created(UNUSED json_t *reply, const struct error *failure, void *supply)
{
    if (!failure)
        finish(supply, NULL);
    else if (failure->code == HTTP_STATUS_CONFLICT)
        look_again(supply, 0);
    else
        fail(supply, failure->message);
}

/* The terms that bind a member: those of the claim, or with no claim those that it was admitted with. */
static char *terms_of_member(const struct supply *supply, const json_t *member)
{
    CLEANUP(pod_request_clear) struct pod_request pod_request = {0};
    ERROR(ignored);

    if (supply->seen)
        return xstrdup(claim_template_terms(supply->seen));
    if (pod_request_parse(pod_request_text(member), &pod_request, &ignored) < 0 ||
        !pod_request.containers.count)
        return NULL;

    json_auto_t *need =
        claim_template_make(&pod_request, pod_request.containers.items, (struct claim_options){0});
    return xstrdup(claim_template_terms(need));
}

static int check_members(const struct supply *supply, json_t *pods, struct error *err)
{
    const char *wanted = claim_template_terms(supply->order.need);

    JSON_FOREACH(pod, pods) {
        CLEANUP_FREE char *terms = pod_has_ended(pod) ? NULL : terms_of_member(supply, pod);

        if (!terms || streq(terms, wanted))
            continue;
        error_format(err, 0, "this pod wants group \"%s\" to have %s, but it has %s, and pod %s is a member",
                     claim_template_group(supply->name), wanted, terms, json_string_at(pod, "metadata.name"));
        return error_hint(err, "give every member the same " KEY_PREFIX "group-memory and choice of card, or "
                               "take a new group name");
    }
    return 0;
}

/* The claim is missing, or has other terms. Then it goes, provided that no member has come since it was
 * marked. */
static void on_members(json_t *reply, const struct error *failure, void *context)
{
    struct supply *supply = context;
    const struct order *order = &supply->order;
    const char *version = json_string_at(supply->seen, "metadata.resourceVersion");
    ERROR(refusal);

    if (failure) {
        fail(supply, failure->message);
    } else if (check_members(supply, json_at(reply, "items"), &refusal) < 0) {
        finish(supply, &refusal);
    } else if (order->dry_run) {
        finish(supply, NULL);
    } else if (!supply->seen) {
        stock_create(order->stock, order->namespace, order->need, on_created, supply);
    } else if (stock_is_leaving(supply->seen)) {
        look_again(supply, RETRY_MS);
    } else if (!stock_is_marked(supply->seen)) {
        stock_mark(order->stock, supply->seen, true, on_cleared, supply);
    } else if (!streq(supply->waited, version)) {
        replace_string(&supply->waited, version);
        look_again(supply, STORING_MS);
    } else {
        stock_delete(order->stock, supply->seen, on_cleared, supply);
    }
}

static void on_seen(json_t *seen, const struct error *failure, void *context)
{
    struct supply *supply = context;
    const struct order *order = &supply->order;
    const char *group = claim_template_group(supply->name);

    json_decref(supply->seen);
    supply->seen = json_incref(seen);
    if (failure && failure->code != HTTP_STATUS_NOT_FOUND)
        fail(supply, failure->message);
    else if (group && seen && !claim_template_terms(seen))
        fail(supply, "one of that name exists that gpucarve did not make; take another group name");
    else if (group && !streq(claim_template_terms(seen), claim_template_terms(order->need)))
        stock_list_members(order->stock, order->namespace, group, on_members, supply);
    else if (!seen)
        stock_create(order->stock, order->namespace, order->need, on_created, supply);
    else if (stock_is_marked(seen) && !stock_is_leaving(seen) && !order->dry_run)
        stock_mark(order->stock, seen, false, on_unmarked, supply);
    else /* If it is being deleted, the pod waits unscheduled until the sweeper has made it again. */
        finish(supply, NULL);
}

static void look(void *context)
{
    struct supply *supply = context;

    stock_get(supply->order.stock, supply->order.namespace, supply->name, on_seen, supply);
}

struct supply *supply_start(struct event_base *loop, const struct order *order)
{
    struct supply *supply = NEW(struct supply, .order = *order, .deadline_ms = now_ms() + PATIENCE_MS,
                                .name = json_string_at(order->need, "metadata.name"));

    supply->timer = timer_new(loop, look, supply);
    look(supply);
    return supply;
}
