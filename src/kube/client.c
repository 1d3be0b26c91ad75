#include "kube/client.h"

struct outcome {
    bool known;
    json_t *reply;
    struct error *err;
};

void kube_call(struct kube *kube, enum kube_verb verb, const char *path, json_t *body, kube_reply_fn *done,
               void *context)
{
    call_start(kube, &(struct call_options){
                         .verb = verb, .path = path, .body = body, .done = done, .context = context});
    json_decref(body);
}

void kube_list(struct kube *kube, const char *path, kube_reply_fn *done, void *context)
{
    call_start(kube, &(struct call_options){.path = path, .paged = true, .done = done, .context = context});
}

static void keep_outcome(json_t *reply, const struct error *failure, void *context)
{
    struct outcome *outcome = context;

    outcome->known = true;
    outcome->reply = json_incref(reply);
    if (failure)
        error_format(outcome->err, failure->code, "%s", failure->message);
}

static int await(struct kube *kube, const struct outcome *outcome, json_t **out)
{
    while (!outcome->known)
        event_base_loop(kube_loop(kube), EVLOOP_ONCE);
    if (!outcome->reply)
        return -1;
    if (out)
        *out = outcome->reply;
    else
        json_decref(outcome->reply);
    return 0;
}

int kube_call_now(struct kube *kube, enum kube_verb verb, const char *path, json_t *body, json_t **out,
                  struct error *err)
{
    struct outcome outcome = {.err = err};

    kube_call(kube, verb, path, body, keep_outcome, &outcome);
    return await(kube, &outcome, out);
}

int kube_list_now(struct kube *kube, const char *path, json_t **out, struct error *err)
{
    struct outcome outcome = {.err = err};

    kube_list(kube, path, keep_outcome, &outcome);
    return await(kube, &outcome, out);
}
