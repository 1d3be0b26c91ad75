#include "kube/list_many.h"

#include "kube/call.h"

static void on_list(json_t *reply, const struct error *failure, void *context)
{
    struct kube_listing *list = context;

    if (failure)
        error_format(&list->failure, failure->code, "%s", failure->message);
    else
        list->items = json_incref(json_ensure(reply, "items", json_array()));
}

void kube_list_many(struct kube *kube, struct kube_listing *lists, size_t count)
{
    for (struct kube_listing *list = lists; list < lists + count; list++)
        if (list->path)
            call_start(
                kube,
                &(struct call_options){
                    .path = list->path, .paged = true, .keep = list->keep, .done = on_list, .context = list});
    for (struct kube_listing *list = lists; list < lists + count; list++)
        while (list->path && !list->items && !list->failure.message)
            event_base_loop(kube_loop(kube), EVLOOP_ONCE);
}

void kube_listing_clear(struct kube_listing *list)
{
    json_decref(TAKE(list->items));
    error_clear(&list->failure);
}
