#include "core/eviction/waiting_pod.h"

#include "core/admission/pod_edit.h"
#include "core/cluster/node_filter.h"
#include "core/eviction/rooms.h"

bool pod_waits_for_room(const struct eviction_view *view, const json_t *pod)
{
    const json_t *unscheduled = json_object_get(pod, "unscheduled");
    bool wants_gpus = false;
    const char *name;
    json_t *key;

    /* A nomination is the planner's choice, or the scheduler's, which is making room for CPU by itself. */
    if (!json_true_at(unscheduled, "refused") || json_at(unscheduled, "nominated") ||
        json_true_at(pod, "planning.damaged") || json_true_at(pod_traits(pod), "otherScheduler"))
        return false;
    json_object_foreach(json_at(unscheduled, "claims"), name, key) {
        const json_t *claim = json_object_get(view->claims, json_string_value(key));

        if (json_at(claim, "held") || json_true_at(claim, "leaving") || json_at(claim, "plan.node") ||
            (!json_at(claim, "wanted") && after_prefix(name, CLAIM_PREFIX)))
            return false;
        wants_gpus |= claim_wants_gpus(json_array_get(json_at(claim, "wanted"), 1));
    }
    return wants_gpus;
}

static int read_claims(const struct eviction_view *view, struct waiting_pod *pod, struct error *err)
{
    const char *name;
    json_t *key;

    json_object_foreach(json_at(pod->object, "unscheduled.claims"), name, key) {
        const json_t *claim = json_object_get(view->claims, json_string_value(key));
        json_t *devices = json_array_get(json_at(claim, "wanted"), 1);

        if (pod->planned.gpus.requests.count && !pod_request_owner(&pod->planned.pod_request, name))
            return error_set(err, "it has the claim %.63s beside its GPU limits", name);
        if (!devices)
            return error_set(err, "its claim %.63s is missing, or is allocated already", name);
        if (!pod->planned.gpus.requests.count && written_claims_add(&pod->written, name, devices, err) < 0) {
            CLEANUP_FREE char *cause = TAKE(err->message);

            return error_set(err, "its claim %.63s %s", name, cause);
        }
        if (!pod->planned.refused.count)
            pod->planned.refused = json_to_strings(json_at(claim, "plan.refused"));
    }
    return 0;
}

static void read_allowance(const struct eviction_view *view, struct waiting_pod *pod)
{
    json_auto_t *approvals = json_object();
    const char *name;
    json_t *key;

    json_object_foreach(json_at(pod->object, "unscheduled.claims"), name, key) {
        const json_t *claim = json_object_get(view->claims, json_string_value(key));

        json_object_set(approvals, name, json_at(claim, "approval"));
        planned_pod_exclude_models(&pod->planned, json_at(claim, "plan.without"));
    }
    pod->allowance = allowance_make(view->quotas, pod->object, approvals);
    allowance_apply(&pod->allowance, &pod->planned);
}

/* The scheduler's last answer does not know of the rooms that were planned since. */
static void avoid_taken_ports(struct waiting_pod *pod, const struct cluster_model *model)
{
    JSON_FOREACH(port, json_at(pod_traits(pod->object), "hostPorts"))
        VEC_FOREACH(resident, &model->residents)
            JSON_FOREACH(taken, json_object_get(pod_traits(resident->pod), "hostPorts"))
                if (json_equal(port, taken))
                    strings_add_once(&pod->planned.refused, resident->node->name);
}

static bool passes_rules(const struct waiting_pod *pod, const struct model_node *node)
{
    int64_t preference = 0;

    return pod_may_use_node(pod->object, node->object) && pod_rules_allow(&pod->rules, node, &preference);
}

/* The scheduler looks at claims last. If it has refused as many nodes for them as pass the planner's own
 * checks, then none of those fails a check that the planner cannot make. */
static bool scheduler_agrees(const struct waiting_pod *pod, const struct cluster_model *model)
{
    json_int_t passing = 0;

    VEC_FOREACH(node, &model->nodes)
        passing += passes_rules(pod, node) && waiting_pod_has_host_room(pod, node);
    return json_integer_at(pod->object, "unscheduled.lackDevices") >= passing;
}

int waiting_pod_read(const struct eviction_view *view, const struct cluster_model *model,
                     const json_t *object, struct waiting_pod *out, struct error *err)
{
    const char *unjudged = json_string_at(pod_traits(object), "unjudged");
    bool own_claims = json_at(object, "ownClaims");

    *out = (struct waiting_pod){.object = object, .rules = pod_rules_make(model, object)};
    if (planned_pod_read(object, PLACEMENT_PACK, own_claims, view->flat && !own_claims, &out->planned, err) <
            0 ||
        read_claims(view, out, err) < 0)
        return -1;
    if (out->rules.unknown)
        return error_set(err, "its pod affinity has a namespaceSelector");

    /* A planned node is mostly refused for a cause that passes, such as that another pod was faster. */
    if ((unjudged || out->planned.refused.count) && scheduler_agrees(out, model))
        strings_clear(&out->planned.refused);
    else if (unjudged)
        return error_set(err, "its %s rule out some nodes, and the planner cannot tell which", unjudged);
    out->has_refused_nodes = out->planned.refused.count;
    read_allowance(view, out);
    avoid_taken_ports(out, model);
    out->planned.one_model = planner_demands_one_model(model, &out->planned);
    out->planned.gpus.exact_shares = own_claims;
    out->pieces = out->written.pieces;
    VEC_FOREACH(request, &out->planned.gpus.requests)
        out->pieces += request->request->count;
    return 0;
}

void waiting_pod_clear(struct waiting_pod *pod)
{
    planned_pod_clear(&pod->planned);
    written_claims_clear(&pod->written);
    pod_rules_clear(&pod->rules);
    allowance_clear(&pod->allowance);
}

/* On a node that is short of CPU, the scheduler has not got as far as the pod's volumes. */
bool waiting_pod_may_use(const struct waiting_pod *pod, const struct model_node *node)
{
    return node->gpus.cards.count && json_true_at(node->object, "ready") &&
           !strings_contain(&pod->planned.refused, node->name) && passes_rules(pod, node) &&
           (!json_at(pod_traits(pod->object), "unjudged") || waiting_pod_has_host_room(pod, node));
}

bool waiting_pod_has_host_room(const struct waiting_pod *pod, const struct model_node *node)
{
    return model_node_has_host_room(node, &pod->planned.host,
                                    json_object_get(pod_needs(pod->object), "other"));
}

bool waiting_pod_fits(struct waiting_pod *pod, const struct model_node *node)
{
    const struct fit_options options = {.mix_ranks = pod->planned.own_claims,
                                        .same = pod->planned.one_model ? SAME_MODEL : 0};

    if (!waiting_pod_has_host_room(pod, node))
        return false;
    if (!pod->written.specs)
        return fit_search(&node->gpus, &pod->planned.gpus, options, NULL) == SEARCH_FOUND;

    json_auto_t *devices = written_claims_search(&pod->written, &node->gpus);

    return devices;
}

static json_t *choose_for_written_claims(struct waiting_pod *pod, const struct model_node *node)
{
    json_auto_t *devices = written_claims_search(&pod->written, &node->gpus);
    charged_pieces pieces = {0};

    JSON_FOREACH(device, devices)
        charged_pieces_find(&pieces, &node->gpus, json_string_at(device, "name"));

    bool covered = allowance_covers(&pod->allowance, &pieces, NULL);

    VEC_FREE(&pieces);
    return covered ? TAKE(devices) : NULL;
}

static json_t *choose_devices(struct waiting_pod *pod, struct cluster_model *model, struct model_node *node,
                              int64_t salt)
{
    CLEANUP(card_choice_clear) struct card_choice choice = {0};

    if (pod->written.specs)
        return choose_for_written_claims(pod, node);
    cluster_model_measure(model);
    return card_choice_make(model, node, &pod->planned, &choice) && choice.pieces.count &&
                   (!pod->planned.accepts || pod->planned.accepts(&pod->planned, node, &choice))
               ? room_devices(&pod->planned, node, &choice, salt)
               : NULL;
}

json_t *waiting_pod_room(struct waiting_pod *pod, struct cluster_model *model, struct model_node *node,
                         int64_t salt)
{
    json_t *devices = waiting_pod_fits(pod, node) ? choose_devices(pod, model, node, salt) : NULL;
    json_t *room = devices ? pod_reference(pod->object) : NULL;

    if (room)
        json_object_update_new(room, json_build("{s:s,s:o}", "node", node->name, "devices", devices));
    return room;
}
