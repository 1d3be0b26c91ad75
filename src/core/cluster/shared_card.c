#include "core/cluster/shared_card.h"

static char *warning_for(const struct snapshot *snapshot, const struct fit_pod *pod,
                         const struct fit_request *each)
{
    const struct request *request = each->request;
    const struct offer *share = NULL;
    const struct offers *last = NULL;
    bool also_unshared = false;

    VEC_FOREACH(node, &snapshot->nodes)
        VEC_FOREACH(card, &node->gpus.cards) {
            if (card->offers == last || fit_pod_mismatch(pod, card))
                continue;
            last = card->offers;
            VEC_FOREACH(offer, &card->offers->list) {
                if (!filter_selects(&each->filter, card->offers, offer))
                    continue;
                if (offer->shares)
                    share = offer;
                else
                    also_unshared = true;
            }
        }
    if (!share)
        return NULL;
    return xasprintf("\"%s: %u\" %s one card, not %u: %sthat name means %s shares of a %s",
                     request->resource_name, request->count, also_unshared ? "may be" : "is", request->count,
                     also_unshared ? "on some cards " : "",
                     share->sharing == SHARING_MPS ? "MPS" : "time-sliced",
                     share->profile ? "slice" : "card");
}

char *shared_card_warning(const struct snapshot *snapshot, const struct fit_pod *pod)
{
    char *warning = NULL;

    /* A name that ends in ".shared" says so itself. */
    VEC_FOREACH(each, &pod->requests)
        if (!warning && each->request->count > 1 && !size_is_set(&each->request->size) &&
            !has_suffix(each->request->resource_name, ".shared"))
            warning = warning_for(snapshot, pod, each);
    return warning;
}
