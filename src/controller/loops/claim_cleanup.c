/* Deletes the ResourceClaimTemplates and group claims that no pod uses.
 *
 * A watch can fall silent without failing, so the cache only nominates objects. Before they are deleted,
 * their namespace's pods are listed from the API server. */
#include "core/reconcile/claim_cleanup.h"

#include "base/log.h"
#include "controller/runtime/control_loop.h"
#include "controller/runtime/resources.h"
#include "core/admission/claim_template.h"

struct cleanup {
    json_t *unused; /* the objects that the cache has nominated, while their pods are being listed */
};

static void clear_state(void *state)
{
    struct cleanup *cleanup = state;

    json_decref(TAKE(cleanup->unused));
}

static void on_pods(json_t *list, const struct error *failure, void *context)
{
    struct control_loop *loop = context;
    struct cleanup *cleanup = loop->state;
    CLEANUP(actions_clear) struct actions actions = {0};

    if (failure)
        log_warning("cannot confirm that templates and group claims are unused: %s", failure->message);
    else
        claim_cleanup_confirm(cleanup->unused, json_at(list, "items"), &actions);
    api_writer_apply(loop->writer, &actions);
    clear_state(cleanup);
    control_loop_wake(loop, 0);
}

static void run(struct control_loop *loop, struct actions *actions)
{
    struct cleanup *cleanup = loop->state;
    json_auto_t *unused =
        claim_cleanup_decide(loop->objects, 1000 * loop->options->keep_unused_s,
                             cleanup->unused ? 0 : API_WRITER_OPEN_MAX, &loop->timeline, actions);

    if (!json_array_size(unused))
        return;

    CLEANUP_FREE char *pods =
        resource_path(KIND_POD, json_string_at(json_array_get(unused, 0), "metadata.namespace"), NULL);
    CLEANUP_FREE char *path = path_with(pods, "labelSelector", KEY_MANAGED "=true");

    cleanup->unused = TAKE(unused);
    call_start(
        loop->kube,
        &(struct call_options){
            .path = path, .paged = true, .keep = cached_managed_pod, .done = on_pods, .context = loop});
}

const struct control_loop_type claim_cleanup_loop = {
    .name = "claim_cleanup",
    .reads = KIND_BIT(KIND_POD) | KIND_BIT(KIND_TEMPLATE) | KIND_BIT(KIND_CLAIM),
    .pause_ms = 100,
    .state_size = sizeof(struct cleanup),
    .run = run,
    .clear_state = clear_state,
};
