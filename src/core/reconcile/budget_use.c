#include "core/reconcile/budget_use.h"

#include "core/admission/pod_edit.h"
#include "core/cluster/node_filter.h"

#include <sys/param.h>

static void team_clear(struct team *team)
{
    caps_clear(&team->caps);
    free(team->used);
    VEC_FREE(&team->waiting);
    VEC_FREE(&team->unallocated);
}

void teams_clear(teams *list)
{
    VEC_CLEAR(list, team_clear);
}

/* `positions` are those in `list`, by namespace. */
static struct team *team_of(const teams *list, const json_t *positions, const char *cache_key)
{
    const json_t *position = json_object_getn(positions, cache_key, strcspn(cache_key, "/"));

    return position && list->items ? &list->items[json_integer_value(position)] : NULL;
}

/* A claim that is older than the budget has no approval to say what was asked for, but its pod has. */
static json_t *asked_for(const json_t *claim, const json_t *pod)
{
    CLEANUP(pod_request_clear) struct pod_request request = {0};
    const char *text = json_string_at(pod_needs(pod), "request"), *name = json_string_at(claim, "nameInPod");
    ERROR(ignored);

    if (json_at(claim, "approval"))
        return json_incref(json_at(claim, "approval.asked"));
    if (!text || !name || pod_request_parse(text, &request, &ignored) < 0 ||
        !pod_request_owner(&request, name))
        return NULL;
    return asked_by(pod_request_owner(&request, name));
}

/* A device whose node has withdrawn its offers counts as it was approved. */
static void count_claim(struct team *team, const struct snapshot *snapshot, const json_t *claim,
                        const json_t *pod)
{
    json_auto_t *asked = asked_for(claim, pod);
    charged_pieces pieces = {0};
    bool known = true;

    JSON_FOREACH(device, json_at(claim, "held"))
        known &= charged_pieces_add(&pieces, snapshot, json_string_value(json_array_get(device, 0)),
                                    json_string_value(json_array_get(device, 1)));
    VEC_FOREACH(cap, &team->caps) {
        const json_t *approved = json_object_get(json_at(claim, "approval.most"), cap->id);

        if (approved ? !json_is_null(approved) : cap_covers_pod(cap, pod))
            team->used[cap - team->caps.items] += known || !approved
                                                      ? charge_of(cap, pieces.items, pieces.count, asked)
                                                      : json_integer_value(approved);
    }
    VEC_FREE(&pieces);
}

/* Kubernetes counts those too, but does not know what the claims add. */
static void count_plugin_pod(struct team *team, const json_t *pod)
{
    const json_t *other = json_object_get(pod_needs(pod), "other");

    VEC_FOREACH(cap, &team->caps)
        if (other && cap->resource && cap_covers_model(cap, NULL) && cap_covers_pod(cap, pod) &&
            !json_true_at(pod_needs(pod), "mapped"))
            team->used[cap - team->caps.items] +=
                (int64_t)MIN(resource_amount(json_object_get(other, cap->resource)), UINT32_MAX);
}

teams teams_read(const struct cached_objects *objects, const struct snapshot *snapshot)
{
    json_auto_t *positions = json_object(), *pods_by_uid = json_object();
    teams list = {0};
    struct team *team;
    const char *key;
    json_t *object;

    json_object_foreach(objects->of[KIND_QUOTA], key, object) {
        const char *namespace = json_string_at(object, "metadata.namespace");

        if (team_of(&list, positions, key))
            continue;
        json_object_set_new(positions, namespace, json_integer((json_int_t)list.count));
        team =
            VEC_PUSH(&list, {.namespace = namespace, .caps = caps_read(objects->of[KIND_QUOTA], namespace)});
        team->used = xcalloc(team->caps.count, sizeof(*team->used));
    }
    json_object_foreach(objects->of[KIND_POD], key, object) {
        if (!(team = team_of(&list, positions, key)))
            continue;
        json_object_set(pods_by_uid, json_string_at(object, "uid"), object);
        if (json_object_get(object, "unscheduled"))
            VEC_PUSH(&team->waiting, object);
        else if (json_object_get(object, "node"))
            count_plugin_pod(team, object);
    }
    json_object_foreach(objects->of[KIND_CLAIM], key, object) {
        const char *uid = json_string_value(json_array_get(json_object_get(object, "uids"), 0));

        if ((team = team_of(&list, positions, key)) && json_object_get(object, "held"))
            count_claim(team, snapshot, object, json_object_get(pods_by_uid, uid));
        else if (team && json_object_get(object, "wanted"))
            VEC_PUSH(&team->unallocated, key);
    }
    return list;
}

bool pod_lacks_approval(const struct cached_objects *objects, const json_t *pod)
{
    const char *name;
    json_t *key;

    json_object_foreach(has_budget(objects->of[KIND_QUOTA], pod) ? json_at(pod, "unscheduled.claims") : NULL,
                        name, key) {
        const json_t *claim = json_object_get(objects->of[KIND_CLAIM], json_string_value(key));

        if (claim ? json_at(claim, "wanted") && !json_at(claim, "approval")
                  : after_prefix(name, CLAIM_PREFIX) != NULL)
            return true;
    }
    return false;
}

bool pod_waits_only_for_gpucarve(const json_t *pod)
{
    JSON_FOREACH(gate, json_at(pod, "unscheduled.gates"))
        if (!streq(json_string_at(gate, "name"), PLANNER_GATE) &&
            !streq(json_string_at(gate, "name"), BUDGET_GATE))
            return false;
    return true;
}

static void report_team(const struct cached_objects *objects, const struct team *team, struct actions *out)
{
    json_auto_t *reports = json_object();
    int waiting = 0;

    VEC_FOREACH(pod, &team->waiting)
        waiting += pod_waits_only_for_gpucarve(*pod) && pod_lacks_approval(objects, *pod);
    VEC_FOREACH(cap, &team->caps) {
        json_t *report = json_ensure(reports, json_string_at(cap->quota, "metadata.name"),
                                     json_build("{s:{},s:i}", "used", "waiting", waiting));
        bool is_last = cap + 1 == team->caps.items + team->caps.count || cap[1].quota != cap->quota;

        json_object_set_new(json_at(report, "used"), cap->key,
                            json_integer(team->used[cap - team->caps.items]));
        if (is_last && !json_equal(report, json_at(cap->quota, "report"))) {
            CLEANUP_FREE char *printed = json_print(report);

            actions_set_metadata(out, KIND_QUOTA, cap->quota, "annotations", KEY_BUDGET_USE, printed);
        }
    }
}

void budget_use_report(const struct cached_objects *objects, const struct snapshot *snapshot,
                       struct actions *out)
{
    CLEANUP(teams_clear) teams list = teams_read(objects, snapshot);

    VEC_FOREACH(team, &list)
        report_team(objects, team, out);
}
