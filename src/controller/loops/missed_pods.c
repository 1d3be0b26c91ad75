/* Raises an event on each GPU pod that was stored without being rewritten.
 *
 * Such pods lack gpucarve's label, so a watch for them would have to carry every pod in the cluster. They are
 * rare, so this loop lists the unbound pods instead: soon after the webhook's configuration has changed, and
 * otherwise twice a minute. A pod that asks by annotation is bound at once, so two of the lists after each
 * change, and after this replica begins to lead, include the bound pods. */
#include "core/reconcile/missed_pods.h"

#include "base/log.h"
#include "controller/runtime/control_loop.h"
#include "core/admission/claim_template.h"

#include <sys/param.h>

#define FIRST_LIST_MS 1000
#define LIST_INTERVAL_MAX_MS 30000
#define BOUND_LISTS 2

struct missed {
    json_t *pods; /* of the last list */
    bool listing, listing_bound;
    unsigned bound_lists_left;
    char *config_version;
    int64_t interval_ms, list_at_ms;
};

static void on_pods(json_t *list, const struct error *failure, void *context)
{
    struct control_loop *loop = context;
    struct missed *missed = loop->state;

    if (failure)
        log_warning("cannot look for pods that the webhook missed: %s", failure->message);
    json_decref(missed->pods);
    missed->pods = json_incref(json_at(list, "items"));
    missed->listing = false;
    if (failure && missed->listing_bound)
        missed->bound_lists_left = MIN(missed->bound_lists_left + 1, BOUND_LISTS);
    missed->interval_ms = MIN(2 * missed->interval_ms, LIST_INTERVAL_MAX_MS);
    missed->list_at_ms = now_ms() + missed->interval_ms;
    control_loop_wake(loop, 0);
}

static void list_when_due(struct control_loop *loop, struct missed *missed)
{
    int64_t wait_ms = missed->list_at_ms - now_ms();

    if (wait_ms > 0) {
        timeline_run_within(&loop->timeline, wait_ms);
    } else if (!missed->listing) {
        /* The last of them waits for the longest interval, in case an API server was slow to see the
         * change. */
        missed->listing_bound = missed->bound_lists_left == BOUND_LISTS ||
                                (missed->bound_lists_left && missed->interval_ms == LIST_INTERVAL_MAX_MS);

        CLEANUP_FREE char *path = kube_path("/api/v1/pods?fieldSelector=%s&labelSelector=%s",
                                            missed->listing_bound ? "" : "spec.nodeName=", "!" KEY_MANAGED);

        missed->bound_lists_left -= missed->listing_bound;
        missed->listing = true;
        call_start(
            loop->kube,
            &(struct call_options){
                .path = path, .paged = true, .keep = missed_pods_trim, .done = on_pods, .context = loop});
    }
}

static void run(struct control_loop *loop, struct actions *actions)
{
    struct missed *missed = loop->state;
    const char *version =
        json_string_at(json_object_get(loop->objects->of[KIND_WEBHOOK_CONFIG], REGISTRATION_NAME),
                       "metadata.resourceVersion");

    /* Until the configuration is back, a pod that was created again would be missed again. */
    if (!version)
        return;
    if (!streq(version, missed->config_version)) {
        replace_string(&missed->config_version, version);
        missed->interval_ms = FIRST_LIST_MS;
        missed->bound_lists_left = BOUND_LISTS;
        missed->list_at_ms = now_ms() + FIRST_LIST_MS;
    }
    list_when_due(loop, missed);
    missed_pods_decide(missed->pods, loop->objects, &loop->options->leave, loop->options->namespace_selector,
                       actions);
}

static void clear_state(void *state)
{
    struct missed *missed = state;

    json_decref(missed->pods);
    free(missed->config_version);
}

const struct control_loop_type missed_pods_loop = {
    .name = "missed_pods",
    .reads = KIND_BIT(KIND_WEBHOOK_CONFIG) | KIND_BIT(KIND_DEVICE_CLASS) | KIND_BIT(KIND_NODE) |
             KIND_BIT(KIND_NAMESPACE),
    .pause_ms = 200,
    .state_size = sizeof(struct missed),
    .run = run,
    .clear_state = clear_state,
};
