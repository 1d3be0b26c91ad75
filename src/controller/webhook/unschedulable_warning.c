#include "controller/webhook/unschedulable_warning.h"

#include "core/cluster/mig_mode.h"
#include "core/cluster/shared_card.h"
#include "core/cluster/trimmed_objects.h"
#include "core/cluster/unschedulable.h"

#define REMEMBERED_MAX 256

static json_t *warning_for(const struct snapshot *snapshot, const struct admission *admission, bool flat)
{
    CLEANUP(fit_pod_clear) struct fit_pod pod = fit_pod_make(&admission->pod_request, flat);

    pod.exact_shares = admission->has_own_claims;

    CLEANUP_FREE char *reason = unschedulable_reason(snapshot, &pod);

    if (!reason) {
        CLEANUP_FREE char *doubt = pod_wants_mig_mode(admission->pod, &admission->pod_request)
                                       ? mig_mode_warning(snapshot, &pod)
                                       : shared_card_warning(snapshot, &pod);

        return doubt ? json_printable(doubt) : json_null();
    }

    CLEANUP_FREE char *asked = format_requests(&pod);
    CLEANUP_FREE char *warning =
        xasprintf("the pod asks for %s; %s. It will wait for a node that can serve it", asked, reason);
    return json_printable(warning);
}

void unschedulable_warn(struct unschedulable_warnings *known, struct cluster_cache *cache,
                        struct admission *admission, bool flat)
{
    if (!admission->pod_request.containers.count)
        return;

    unsigned generation;
    const struct snapshot *snapshot = cluster_cache_snapshot(cache, false, &generation);
    CLEANUP_FREE char *printed = pod_request_print(&admission->pod_request);
    json_auto_t *asked = json_build("[s,b,b]", printed, admission->has_own_claims,
                                    pod_wants_mig_mode(admission->pod, &admission->pod_request));
    json_auto_t *hash = json_digest(asked);
    const char *key = json_string_value(hash);

    if (!known->by_request || known->generation != generation ||
        json_object_size(known->by_request) == REMEMBERED_MAX) {
        unschedulable_warnings_clear(known);
        *known = (struct unschedulable_warnings){generation, json_object()};
    }
    if (!json_object_get(known->by_request, key))
        json_object_set_new(known->by_request, key, warning_for(snapshot, admission, flat));

    const char *warning = json_string_value(json_object_get(known->by_request, key));

    if (warning)
        strings_add(&admission->warnings, "%s", warning);
}

void unschedulable_warnings_clear(struct unschedulable_warnings *known)
{
    json_decref(TAKE(known->by_request));
}
