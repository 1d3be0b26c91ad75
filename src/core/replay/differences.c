#include "core/replay/differences.h"

#include "base/format.h"
#include "core/admission/admission.h"
#include "core/admission/kai_request.h"
#include "core/admission/limit_range.h"
#include "core/admission/pod_edit.h"
#include "core/cluster/mig_mode.h"
#include "core/cluster/request_text.h"
#include "core/cluster/shared_card.h"
#include "core/cluster/trimmed_objects.h"
#include "core/cluster/unschedulable.h"
#include "core/fit/find.h"
#include "core/request/resource_names.h"

enum effect {
    EFFECT_REFUSED,
    EFFECT_WAITS,
    EFFECT_NO_GPU,
    EFFECT_UNENFORCED,
    EFFECT_DIFFERS,
};

const char *const effect_words[] = {"refused", "waits", "no-gpu", "unenforced", "differs", NULL};

PRINTF(3, 4) static void add(json_t *differences, enum effect effect, const char *format, ...)
{
    CLEANUP(text_clear) struct text message = {0};
    va_list args;

    va_start(args, format);
    text_vadd(&message, format, args);
    va_end(args);

    json_auto_t *difference =
        json_build("{s:s, s:o}", "effect", effect_words[effect], "message", json_from_text(message.data));

    JSON_FOREACH(known, differences)
        if (json_equal(known, difference))
            return;
    json_array_append(differences, difference);
}

static json_t *entry_of(const char *kind, const char *namespace, const char *name, json_t *differences)
{
    const char *verdict = NULL;

    for (const char *const *word = effect_words; *word && !verdict; word++)
        JSON_FOREACH(difference, differences)
            if (streq(json_string_at(difference, "effect"), *word))
                verdict = *word;
    return json_build("{s:s, s:s*, s:s, s:s, s:O}", "kind", kind, "namespace", namespace, "name", name,
                      "verdict", verdict ? verdict : "same", "differences", differences);
}

static void describe_piece(const struct fit_card *card, const struct offer *offer,
                           const struct request *request, json_t *differences)
{
    CLEANUP_FREE char *memory = format_memory(offer_rated_mib(offer));

    if (offer->sharing == SHARING_MPS)
        add(differences, EFFECT_DIFFERS,
            "on %s it gets an MPS share, whose memory limit holds for each process before driver 615",
            card->product);
    else if (offer->profile)
        add(differences, EFFECT_DIFFERS, "on %s its size becomes a MIG slice of %s", card->product, memory);
    else if (request->size.of[MEASURE_FRACTION] < WHOLE_PPM && request->size.of[MEASURE_COMPUTE] < 100)
        add(differences, EFFECT_DIFFERS, "on %s it takes a whole card%s", card->product,
            request->count > 1 ? " for each piece, since several pieces are never MPS shares" : "");
}

/* What its sizes would be on each model of card, taken from the first idle node that has it. */
static void describe_pieces(const struct snapshot *snapshot, const struct fit_pod *pod, json_t *differences)
{
    CLEANUP(strings_clear) strings models = {0};

    VEC_FOREACH(node, &snapshot->nodes) {
        fit_placements placements = {0};

        if (!node->gpus.cards.count || strings_contain(&models, node->gpus.cards.items->product) ||
            fit_search(&node->gpus, pod, (struct fit_options){.ignore_closed = true}, &placements) !=
                SEARCH_FOUND)
            continue;
        strings_add(&models, "%s", node->gpus.cards.items->product);
        VEC_FOREACH(placement, &placements) {
            const struct request *request = pod->requests.items[placement->request].request;

            if (size_is_set(&request->size))
                describe_piece(&node->gpus.cards.items[placement->card], placement->offer, request,
                               differences);
        }
        VEC_FREE(&placements);
    }
}

/* What follows from the request alone. */
static json_t *judge_request(const struct migration *migration, const struct admission *admission)
{
    CLEANUP(fit_pod_clear) struct fit_pod pod = fit_pod_make(&admission->pod_request, false);
    CLEANUP_FREE char *asks = format_requests(&pod);
    const struct gpu_tools *tools = migration->tools;
    json_t *differences = json_array();
    bool sized = false, plain = false;

    /* Cards that are known only from labels have made-up UUIDs and driver versions. */
    pod.uuid = pod.driver_version = NULL;
    VEC_FOREACH(each, &pod.requests) {
        sized |= size_is_set(&each->request->size);
        plain |= !size_is_set(&each->request->size) && streq(each->request->resource_name, RESOURCE_GPU);
    }
    if (sized && snapshot_card_count(migration->snapshot))
        describe_pieces(migration->snapshot, &pod, differences);
    else if (sized)
        add(differences, EFFECT_DIFFERS,
            "its size becomes a MIG slice, which rounds it up, or an MPS share, whose memory limit holds for "
            "each process before driver 615");
    if (plain && !migration->policy && (tools->sharing_nodes || tools->mig_nodes))
        add(differences, EFFECT_DIFFERS,
            RESOURCE_GPU
            " is a %s on some nodes now, and becomes a whole card. To keep that, give the device "
            "plugin's config file as --policy",
            tools->sharing_nodes ? "share" : "MIG slice");
    pod.exact_shares = admission->has_own_claims;

    CLEANUP_FREE char *reason = unschedulable_reason(migration->snapshot, &pod);
    CLEANUP_FREE char *doubt = pod_wants_mig_mode(admission->pod, &admission->pod_request)
                                   ? mig_mode_warning(migration->snapshot, &pod)
                                   : shared_card_warning(migration->snapshot, &pod);

    if (reason)
        add(differences, EFFECT_WAITS, "it asks for %s; %s%s", asks, reason,
            admission->pod_request.annotations.isolation == ISOLATION_MPS
                ? ". A card with MIG gives MPS shares only under a policy with \"mig: off\""
                : "");
    else if (doubt)
        add(differences, EFFECT_DIFFERS, "%s", doubt);
    return json_build("{s:o, s:o}", "asks", json_from_text(asks), "differences", differences);
}

/* With NVIDIA's runtime as the default, that variable gives a container cards without any request. */
static void judge_variables(const struct admission *admission, json_t *differences)
{
    json_auto_t *containers = pod_containers(admission->pod);

    JSON_FOREACH(container, containers)
        JSON_FOREACH(variable, json_at(container, "env")) {
            const char *value = json_string_at(variable, "value"), *name = json_string_at(container, "name");

            if (streq(json_string_at(variable, "name"), "NVIDIA_VISIBLE_DEVICES") && value && *value &&
                !streq(value, "none") && !streq(value, "void") && !json_at(container, "resources.claims") &&
                !json_true_at(container, "securityContext.privileged"))
                add(differences, EFFECT_NO_GPU,
                    "container \"%.63s\" gets cards by NVIDIA_VISIBLE_DEVICES alone, which needs NVIDIA's "
                    "runtime. "
                    "Give it a GPU limit",
                    name);
        }
}

static void judge_pod(const struct workload *workload, const struct admission *admission, json_t *differences)
{
    const char *scheduler = pod_other_scheduler(admission->pod);
    const char *runtime = json_string_at(admission->pod, "spec.runtimeClassName");

    VEC_FOREACH(warning, &admission->warnings)
        add(differences, strstr(*warning, "no GPU") ? EFFECT_NO_GPU : EFFECT_DIFFERS, "%s", *warning);
    judge_variables(admission, differences);
    if (!admission->pod_request.containers.count)
        return;
    if (kai_annotation(workload->template))
        add(differences, EFFECT_DIFFERS,
            "it can no longer use more memory than it asks for, which KAI by default allows");
    if (streq(kai_annotation(workload->template), KAI_MEMORY))
        add(differences, EFFECT_DIFFERS,
            "it gets no GPU_PORTION in its environment, but GPUCARVE_MEMORY_MIB");
    if (scheduler)
        add(differences, EFFECT_DIFFERS,
            "the scheduler \"%.63s\" must allocate its claims, with the gate DRAPartitionableDevices. The "
            "planner "
            "does not place it",
            scheduler);
    if (after_prefix(runtime, "nvidia"))
        add(differences, EFFECT_DIFFERS,
            "it names the RuntimeClass \"%.63s\", which must stay, or leave the manifest", runtime);
}

/* An object of an unknown kind has its templates elsewhere. */
static int admit(const struct workload *workload, const struct admission_options *options,
                 struct admission *out, struct error *err)
{
    if (workload->template == json_at(workload->object, "spec.template") ||
        workload->template == json_at(workload->object, "spec.jobTemplate.spec.template"))
        return admission_decide_workload(workload->object, options, out, err);

    json_auto_t *pod = json_deep_copy(workload->template);

    /* In a stored pod, the scheduler has set that. */
    if (json_at(pod, "metadata.uid"))
        json_object_del(json_at(pod, "spec"), "nodeName");
    return admission_decide(pod, options, out, err);
}

/* `by_request` remembers the results of judge_request. NULL for a workload that has nothing to do with GPUs.
 */
static json_t *judge_workload(const struct migration *migration, const struct workload *workload,
                              json_t *limit_ranges, json_t *by_request)
{
    const struct admission_options options = {.leave = &(strings){0},
                                              .limit_ranges = limit_ranges,
                                              .placement = PLACEMENT_PACK,
                                              .pod_id = "migrate",
                                              .peers = *migration->settings};
    CLEANUP(admission_clear) struct admission admission = {0};
    json_auto_t *differences = json_array();
    const json_t *judged = NULL;
    ERROR(refusal);

    if (admit(workload, &options, &admission, &refusal) < 0) {
        CLEANUP_FREE char *message = one_line(refusal.message);

        add(differences, EFFECT_REFUSED, "%s", message);
        return entry_of(workload->kind, workload->namespace, workload->name, differences);
    }
    if (admission.pod_request.containers.count) {
        CLEANUP_FREE char *request = pod_request_print(&admission.pod_request);
        CLEANUP_FREE char *key =
            xasprintf("%d%d%s", admission.has_own_claims,
                      pod_wants_mig_mode(admission.pod, &admission.pod_request), request);

        if (!json_object_get(by_request, key))
            json_object_set_new(by_request, key, judge_request(migration, &admission));
        judged = json_object_get(by_request, key);
        json_array_extend(differences, json_at(judged, "differences"));
    }
    judge_pod(workload, &admission, differences);
    if (!judged && !json_array_size(differences))
        return NULL;

    json_t *entry = entry_of(workload->kind, workload->namespace, workload->name, differences);

    json_object_set(entry, "asks", json_at(judged, "asks"));
    return entry;
}

json_t *workload_differences(const struct migration *migration, const workloads *list)
{
    json_auto_t *by_request = json_object(), *ranges = json_object();
    json_t *entries = json_array();

    JSON_FOREACH(object, migration->objects) {
        const char *namespace = json_string_at(object, "metadata.namespace");

        if (object_is(object, "LimitRange"))
            json_array_append_new(json_ensure(ranges, namespace ? namespace : "", json_array()),
                                  trim_limit_range(object));
    }
    VEC_FOREACH(workload, list) {
        json_t *own_ranges = json_object_get(ranges, workload->namespace ? workload->namespace : "");

        json_array_append_new(entries, judge_workload(migration, workload, own_ranges, by_request));
    }
    return entries;
}

static bool is_volcano_limit(const char *name, const struct peer_settings *settings)
{
    for (enum volcano_limit limit = 0; limit < VOLCANO_LIMIT_COUNT; limit++)
        if (streq(name, volcano_name(settings, limit)))
            return true;
    return false;
}

static void judge_quota_key(const char *key, const struct peer_settings *settings, json_t *differences)
{
    const char *requested = after_prefix(key, "requests."), *limited = after_prefix(key, "limits.");

    if (streq(requested, RESOURCE_GPUMEM) || streq(limited, RESOURCE_GPUMEM) ||
        streq(requested, RESOURCE_PREFIX "gpu_memory"))
        add(differences, EFFECT_DIFFERS,
            "%s counts the memory of the pieces that pods get, whole cards included, which can be more than "
            "they ask "
            "for. A pod over it is created and waits",
            key);
    else if (requested && resource_kind(requested) != RESOURCE_FOREIGN &&
             resource_kind(requested) != RESOURCE_SIZE)
        add(differences, EFFECT_DIFFERS,
            "%s still counts, but a pod over it is created and waits, where it was refused", key);
    else if (streq(limited, RESOURCE_GPUCORES) || (requested && (resource_kind(requested) == RESOURCE_SIZE ||
                                                                 is_volcano_limit(requested, settings))))
        add(differences, EFFECT_UNENFORCED,
            "%s no longer caps anything. Use requests." RESOURCE_PREFIX "gpu_memory", key);
}

static bool is_lost_queue(const json_t *object, const struct gpu_tools *tools)
{
    const char *version = json_string_at(object, "apiVersion");

    return object_is(object, "Queue") && tools->schedulers.count &&
           ((after_prefix(version, "scheduling.run.ai/") && tools->evidence[TOOL_KAI]) ||
            (after_prefix(version, "scheduling.volcano.sh/") && tools->evidence[TOOL_VOLCANO]));
}

json_t *quota_differences(const struct migration *migration)
{
    json_t *entries = json_array(), *amount;
    const char *key;

    JSON_FOREACH(object, migration->objects) {
        json_auto_t *differences = json_array();
        const char *name = json_string_at(object, "metadata.name");

        if (object_is(object, "ResourceQuota"))
            json_object_foreach(json_at(object, "spec.hard"), key, amount)
                judge_quota_key(key, migration->settings, differences);
        if (is_lost_queue(object, migration->tools))
            add(differences, EFFECT_UNENFORCED,
                "pods on the default scheduler are in no queue. Give each namespace a ResourceQuota on "
                "requests." RESOURCE_PREFIX "gpu_memory");
        if (name && json_array_size(differences))
            json_array_append_new(entries,
                                  entry_of(json_string_at(object, "kind"),
                                           json_string_at(object, "metadata.namespace"), name, differences));
    }
    return entries;
}
