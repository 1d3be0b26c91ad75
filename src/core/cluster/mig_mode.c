#include "core/cluster/mig_mode.h"

#include "core/admission/peers.h"
#include "core/cluster/trimmed_objects.h"

bool pod_wants_mig_mode(const json_t *object, const struct pod_request *request)
{
    return request->annotations.isolation == ISOLATION_HARDWARE &&
           (object_annotation(object, HAMI_MODE) || object_annotation(object, VOLCANO_MODE)) &&
           !object_annotation(object, KEY_PREFIX "isolation");
}

static bool serves_without_slices(const struct offers *offers, const struct fit_pod *pod)
{
    bool serves = false;

    VEC_FOREACH(offer, &offers->list) {
        if (offer->profile)
            return false;
        VEC_FOREACH(each, &pod->requests)
            serves |= filter_selects(&each->filter, offers, offer);
    }
    return serves;
}

char *mig_mode_warning(const struct snapshot *snapshot, const struct fit_pod *pod)
{
    VEC_FOREACH(node, &snapshot->nodes)
        VEC_FOREACH(card, &node->gpus.cards)
            if (serves_without_slices(card->offers, pod) && !fit_pod_mismatch(pod, card))
                return xasprintf(
                    "\"vgpu-mode: mig\" may get a whole %s, which has no slices; rule that out with "
                    "the annotation " RESOURCE_PREFIX "use-gputype",
                    card->product);
    return NULL;
}
