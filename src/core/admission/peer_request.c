#include "core/admission/peer_request.h"

#include "core/admission/hami_annotations.h"
#include "core/admission/pod_edit.h"
#include "core/admission/volcano_limits.h"
#include "core/request/peer_annotations.h"

static bool has_volcano_limits(const json_t *pod, const struct peer_settings *settings)
{
    json_auto_t *containers = pod_containers(pod);

    JSON_FOREACH(container, containers) {
        json_auto_t *written = volcano_limits_of(container, settings);

        if (written)
            return true;
    }
    return false;
}

static void warn_of_scheduler(const char *what, const char *scheduler, enum peer peer, strings *warnings)
{
    strings_add(
        warnings,
        "gpucarve gives no GPU for %.100s, since the pod names the scheduler \"%.63s\". If that is gone, "
        "list it in webhook.replaceSchedulers; if it stays, put \"%s\" in webhook.leave",
        what, scheduler, peer_words[peer]);
}

void peer_request_open(json_t *pod, const strings *leave, const struct peer_settings *settings,
                       struct peer_request *out, strings *warnings)
{
    const char *kai_key = kai_annotation(pod);
    bool volcano = has_volcano_limits(pod, settings);
    /* A key that has a container's name in it cannot be listed, and goes with the other spelling of memory.
     */
    bool kai_left =
        kai_key && (peer_is_left(PEER_KAI, pod, leave, settings) ||
                    (after_prefix(kai_key, KAI_CONTAINER_PREFIX) && strings_contain(leave, KAI_MEMORY)));
    bool volcano_left = volcano && peer_is_left(PEER_VOLCANO, pod, leave, settings);

    if (!kai_left && !volcano_left)
        pod_replace_scheduler(pod, settings, warnings);

    const char *scheduler = pod_other_scheduler(pod);

    *out = (struct peer_request){.settings = settings,
                                 .kai_key = scheduler || kai_left ? NULL : kai_key,
                                 .reads_volcano = volcano && !scheduler && !volcano_left,
                                 .reads_hami = !peer_is_left(PEER_HAMI, pod, leave, settings)};
    if (scheduler && kai_key && !kai_left)
        warn_of_scheduler(kai_key, scheduler, PEER_KAI, warnings);
    if (scheduler && volcano && !volcano_left)
        warn_of_scheduler("Volcano's limits", scheduler, PEER_VOLCANO, warnings);
    if (!scheduler && kai_left)
        strings_add(
            warnings,
            "the pod gets no GPU for %.100s: webhook.leave leaves that to KAI, and the pod does not name "
            "KAI's scheduler in schedulerName",
            kai_key);
}

void peer_request_clear(struct peer_request *request)
{
    kai_request_clear(&request->kai);
}

int peer_request_take(struct peer_request *request, json_t *container, json_t **limits, json_t **written,
                      strings *warnings, struct error *err)
{
    json_auto_t *volcano = request->reads_volcano ? volcano_limits_of(container, request->settings) : NULL;

    *limits = *written = NULL;
    if (volcano && request->kai_key) {
        error_format(err, 0, "it has Volcano's limits, and the pod has KAI's annotation %s",
                     request->kai_key);
        return error_hint(err, "keep one of them");
    }
    if (container == request->kai.container) {
        *limits = json_incref(request->kai.limits);
        *written = json_object();
        if (request->kai.fraction)
            container_set_variable(container, "GPU_PORTION", request->kai.fraction);
    }
    if (!volcano)
        return 0;
    if (volcano_limits_translate(volcano, request->settings, limits, err) < 0)
        return -1;
    container_drop_limits(container, volcano);
    request->has_volcano_limits |= *limits != NULL;
    if (*limits)
        *written = TAKE(volcano);
    else
        strings_add(warnings,
                    "container \"%.63s\" gets no GPU: Volcano's other limits ask for nothing without a %s",
                    json_string_at(container, "name"), volcano_name(request->settings, VOLCANO_NUMBER));
    return 0;
}

static void warn_of_unread(const json_t *pod, const struct peer_request *request, strings *warnings)
{
    static const char *const queue_labels[] = {"kai.scheduler/queue", "runai/queue"};

    for (size_t i = 0; i < COUNT_OF(queue_labels) && !pod_other_scheduler(pod); i++)
        if (json_object_get(json_at(pod, "metadata.labels"), queue_labels[i]))
            strings_add(
                warnings,
                "the label %s has no effect: gpucarve has no queues, and a ResourceQuota caps a namespace",
                queue_labels[i]);
    if (!request->reads_hami)
        strings_add(warnings,
                    "gpucarve does not read HAMi's keys in this pod, since they are in webhook.leave");
}

static int ask_for_shares(struct translation *translation, enum share_fit shares, strings *warnings,
                          struct error *err)
{
    if (json_object_get(translation->annotations, KEY_GPU_POLICY))
        return 0; /* It gets whole cards. */
    if (shares == SHARES_SUIT)
        return translation_set(translation, KEY_PREFIX "isolation", "mps", translation->mps_key, err);
    if (shares == SHARES_UNFIT)
        strings_add(
            warnings,
            "the annotation %s has no effect: a pod gets only MPS shares if each container asks for one "
            "part of one card",
            translation->mps_key);
    return 0;
}

int peer_request_annotate(const struct peer_request *request, json_t *pod, enum share_fit shares,
                          struct request_annotations *out, strings *warnings, struct error *err)
{
    json_t *raw = json_at(pod, "metadata.annotations"), *value;
    json_auto_t *annotations = json_object();
    struct translation translation = {.annotations = annotations,
                                      .mps_key = request->kai.mps ? KAI_MPS : NULL};
    const char *key;

    json_object_foreach(raw, key, value)
        if (after_prefix(key, KEY_PREFIX))
            json_object_set(annotations, key, value);
    warn_of_unread(pod, request, warnings);
    if ((request->kai.fraction && translation_set(&translation, KEY_PREFIX "fraction", request->kai.fraction,
                                                  KAI_FRACTION, err) < 0) ||
        (request->reads_hami &&
         hami_annotations_translate(raw, request->has_volcano_limits, &translation, warnings, err) < 0) ||
        (translation.mps_key && ask_for_shares(&translation, shares, warnings, err) < 0))
        return -1;
    /* The planner reads the placement from the stored pod. */
    if (translation.placement && !json_object_get(raw, KEY_PLACEMENT)) {
        pod_set_metadata(pod, "annotations", KEY_PLACEMENT, translation.placement);
        json_object_set_new(annotations, KEY_PLACEMENT, json_string(translation.placement));
    }
    request_annotations_clear(out);
    return request_annotations_read(annotations, out, err) < 0 ? -1
                                                               : peer_annotations_read(annotations, out, err);
}

void peer_drop_priority(json_t *pod, bool rewritten, const strings *leave, strings *warnings)
{
    json_auto_t *containers = pod_containers(pod);

    if (!pod_has_limit(pod, HAMI_PRIORITY) || strings_contain(leave, HAMI_PRIORITY) ||
        (!rewritten && (strings_contain(leave, RESOURCE_GPU) || pod_other_scheduler(pod))))
        return;
    JSON_FOREACH(container, containers)
        if (json_object_get(json_at(container, "resources.limits"), HAMI_PRIORITY))
            container_set_limit(container, HAMI_PRIORITY, NULL);
    strings_add(warnings,
                "HAMi's limit " HAMI_PRIORITY " is ignored: no task on a card is held back for another. "
                "A PriorityClass decides which pod gets a piece first");
}
