#include "core/replay/replay.h"

#include "core/admission/admission.h"
#include "core/admission/pod_edit.h"
#include "core/cluster/trimmed_objects.h"
#include "core/planner/planner.h"
#include "core/replay/scheduler_model.h"

#define REPLAY_VERSION 1

const char *const replay_method_keys[] = {"planner", "stockScheduler", "wholeCards"};

struct run {
    const struct replay *replay;
    enum replay_method method;
    struct cluster_model model;
    json_t *groups; /* the result of each group's first member, by its namespace and name */
    struct replay_result result;
};

void replay_clear(struct replay *replay)
{
    snapshot_clear(&replay->snapshot);
    json_decref(TAKE(replay->nodes));
    json_decref(TAKE(replay->pods));
}

void replay_result_clear(struct replay_result *result)
{
    json_decref(TAKE(result->pods));
}

int replay_admit(const json_t *pod, json_t **out, struct error *err)
{
    return replay_admit_to(&(struct replay){0}, pod, out, err);
}

int replay_admit_to(const struct replay *replay, const json_t *pod, json_t **out, struct error *err)
{
    static const char *const uuid_keys[] = {KEY_PREFIX "uuid", HAMI_USE_UUID, HAMI_NOUSE_UUID};
    CLEANUP(strings_clear) strings tolerate = strings_split(RESOURCE_GPU, ",");
    const struct admission_options options = {.leave = &(strings){0},
                                              .tolerate = &tolerate,
                                              .pod_id = "replay",
                                              .placement = PLACEMENT_PACK,
                                              .peers = replay->peers};
    json_auto_t *unbound = json_deep_copy(pod);
    CLEANUP(admission_clear) struct admission admission = {0};

    json_object_del(json_at(unbound, "spec"), "nodeName");
    json_object_del(json_at(unbound, "metadata"), "managedFields");
    json_object_del(json_at(unbound, "spec"), "schedulerName");
    for (size_t i = 0; replay->any_uuid && i < COUNT_OF(uuid_keys); i++)
        pod_set_metadata(unbound, "annotations", uuid_keys[i], NULL);
    if (admission_decide(unbound, &options, &admission, err) < 0) {
        *out = json_build("{s:o,s:O?,s:b}", "metadata", trim_metadata(pod), "name",
                          json_at(pod, "metadata.name"), "refused", true);
        return -1;
    }
    *out = planner_trim_pod(admission.pod);
    json_object_set(*out, "name", json_at(pod, "metadata.name")); /* as it was written */
    json_object_update_new(*out, planner_trim_unbound_pod(admission.pod));
    if (json_true_at(pod_needs(*out), "daemon"))
        json_object_set(*out, "node", json_at(pod, "spec.nodeName"));
    return 0;
}

static struct plan choose(struct run *run, struct planned_pod *pod)
{
    bool is_planned = pod->gpus.requests.count || json_at(pod->object, "placement");

    if (run->method == REPLAY_PLANNER && is_planned) {
        struct plan plan = planner_choose(&run->model, pod);

        if (!plan.unjudged)
            return plan;
    }
    return scheduler_model_choose(&run->model, pod, run->method == REPLAY_WHOLE_CARDS);
}

static void note_place(json_t *entry, const struct plan *plan)
{
    json_object_set_new(entry, "node", json_string(plan->node->name));
    for (size_t i = 0; i < plan->node->gpus.cards.count; i++)
        VEC_FOREACH(piece, &plan->cards.pieces)
            if (piece->card == i)
                json_array_append_new(json_at(entry, "cards"),
                                      json_integer(plan->node->gpus.cards.items[i].index));
}

/* A later member of a group needs only CPU and memory, beside the first. */
static void join_group(struct run *run, const struct planned_pod *pod, const json_t *first, json_t *entry)
{
    struct model_node *node = cluster_model_node(&run->model, json_string_at(first, "node"));

    if (!model_node_has_host_room(node, &pod->host, json_at(pod_needs(pod->object), "other")))
        return;
    cluster_model_add_pod(&run->model, node, pod->object);
    json_object_set(entry, "node", json_at(first, "node"));
    json_object_set(entry, "cards", json_at(first, "cards"));
}

static void place(struct run *run, struct planned_pod *pod, json_t *entry)
{
    const char *group = run->method == REPLAY_WHOLE_CARDS ? NULL : pod->pod_request.annotations.group;
    const char *namespace = json_string_at(pod->object, "metadata.namespace");
    CLEANUP_FREE char *key = group ? xasprintf("%s/%s", namespace ? namespace : "", group) : NULL;

    request_mix_add(&run->model.forecast.mix, pod->object);
    if (json_object_get(run->groups, key)) {
        join_group(run, pod, json_object_get(run->groups, key), entry);
        return;
    }
    pod->own_claims = !group;

    CLEANUP(plan_clear) struct plan plan = choose(run, pod);

    if (!plan.node)
        return;
    planner_commit(&run->model, pod, &plan, "replay");
    note_place(entry, &plan);
    json_object_set(run->groups, key, entry);
}

static void replay_pod(struct run *run, const json_t *object)
{
    CLEANUP(planned_pod_clear) struct planned_pod pod = {0};
    json_t *entry =
        json_build("{s:O?,s:O*,s:O?,s:[]}", "name", json_at(object, "name"), "namespace",
                   json_at(object, "metadata.namespace"), "node", json_at(object, "node"), "cards");
    ERROR(ignored);

    json_array_append_new(run->result.pods, entry);
    if (json_at(object, "node"))
        return;
    if (!json_true_at(object, "refused") &&
        planned_pod_read(object, run->replay->mode, true, false, &pod, &ignored) == 0)
        place(run, &pod, entry);
    if (pod.gpus.requests.count || json_true_at(object, "refused"))
        ++*(json_string_at(entry, "node") ? &run->result.placed : &run->result.unplaced);
}

struct replay_result replay_run(const struct replay *replay, enum replay_method method)
{
    struct run run = {replay,
                      method,
                      cluster_model_make(&replay->snapshot, replay->nodes),
                      json_object(),
                      {.pods = json_array()}};

    JSON_FOREACH(pod, replay->pods)
        cluster_model_add_pod(&run.model, cluster_model_node(&run.model, json_string_at(pod, "node")), pod);
    JSON_FOREACH(pod, replay->pods)
        replay_pod(&run, pod);
    VEC_FOREACH(node, &run.model.nodes) {
        unsigned cards = 0;

        VEC_FOREACH(card, &node->gpus.cards)
            cards += card->holds.count > 0;
        run.result.cards += cards;
        run.result.nodes += cards > 0;
    }
    cluster_model_clear(&run.model);
    json_decref(run.groups);
    return run.result;
}

json_t *replay_report(const struct replay *replay, bool planner_only)
{
    json_t *report =
        json_build("{s:i,s:s,s:I,s:I}", "version", REPLAY_VERSION, "placement", placement_words[replay->mode],
                   "nodes", (json_int_t)json_object_size(replay->nodes), "cards",
                   (json_int_t)snapshot_card_count(&replay->snapshot));

    for (enum replay_method method = 0; method < (planner_only ? 1 : REPLAY_METHOD_COUNT); method++) {
        CLEANUP(replay_result_clear) struct replay_result result = replay_run(replay, method);

        json_object_set_new(report, replay_method_keys[method],
                            json_build("{s:i,s:i,s:i,s:i}", "placed", result.placed, "unplaced",
                                       result.unplaced, "cards", result.cards, "nodes", result.nodes));
        if (method == REPLAY_PLANNER)
            json_object_set(report, "pods", result.pods);
    }
    return report;
}
