#include "controller/webhook/group_check.h"

#include "controller/runtime/resources.h"
#include "core/admission/admission.h"
#include "core/reconcile/groups.h"

/* Well within the 10 s that the API server waits for the webhook. */
#define DEADLINE_MS 5000

struct group_check {
    struct kube *kube;
    char *namespace, *name, *terms;
    json_t *claim; /* the stored one, as cached_claim gives it; or NULL */
    struct call *call;
    struct timer *deadline;
    group_check_fn *done;
    void *context;
};

void group_check_cancel(struct group_check *check)
{
    if (!check)
        return;
    call_cancel(check->call);
    timer_free(check->deadline);
    json_decref(check->claim);
    free(check->namespace);
    free(check->name);
    free(check->terms);
    free(check);
}

static void finish(struct group_check *check, const struct error *refusal)
{
    group_check_fn *done = check->done;
    void *context = check->context;
    bool ready = group_claim_is_ready(check->claim, check->terms);

    group_check_cancel(check);
    done(refusal, ready, context);
}

static void on_deadline(void *check)
{
    finish(check, NULL);
}

static void on_members(json_t *list, UNUSED const struct error *failure, void *context)
{
    struct group_check *check = context;
    const json_t *deciding = group_deciding_member(check->claim, json_at(list, "items"));
    ERROR(refusal);

    check->call = NULL;
    finish(check, group_check_terms(claim_template_group(check->name), check->terms, deciding, &refusal) < 0
                      ? &refusal
                      : NULL);
}

static void list_members(struct group_check *check)
{
    CLEANUP_FREE char *pods = resource_path(KIND_POD, check->namespace, NULL);
    CLEANUP_FREE char *selector = xasprintf(KEY_MEMBER_OF "=%s", claim_template_group(check->name));
    CLEANUP_FREE char *path = path_with(pods, "labelSelector", selector);

    check->call = call_start(
        check->kube,
        &(struct call_options){
            .path = path, .paged = true, .keep = cached_pod, .done = on_members, .context = check});
}

static void on_claim(json_t *claim, UNUSED const struct error *failure, void *context)
{
    struct group_check *check = context;
    ERROR(refusal);

    check->call = NULL;
    check->claim = claim ? cached_claim(claim) : NULL;
    if (claim && !json_at(check->claim, "groupTerms")) {
        error_format(&refusal, 0,
                     "a ResourceClaim %s exists that gpucarve did not make; take another group name",
                     check->name);
        finish(check, &refusal);
    } else if (group_claim_is_ready(check->claim, check->terms)) {
        finish(check, NULL);
    } else {
        list_members(check);
    }
}

struct group_check *group_check_start(struct event_base *loop, struct kube *kube, const char *namespace,
                                      const json_t *claim, group_check_fn *done, void *context)
{
    struct group_check *check =
        NEW(struct group_check, .kube = kube, .namespace = xstrdup(namespace),
            .name = xstrdup(json_string_at(claim, "metadata.name")),
            .terms = xstrdup(claim_template_terms(claim)), .done = done, .context = context);
    CLEANUP_FREE char *path = resource_path(KIND_CLAIM, namespace, check->name);

    check->deadline = timer_new(loop, on_deadline, check);
    timer_set(check->deadline, DEADLINE_MS);
    check->call = call_start(kube, &(struct call_options){.path = path, .done = on_claim, .context = check});
    return check;
}
