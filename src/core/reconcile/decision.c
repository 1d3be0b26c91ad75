#include "core/reconcile/decision.h"

#include "core/admission/claim_template.h"
#include "core/api/plan.h"
#include "core/dra/planned_claim.h"
#include "core/planner/reason.h"

/* With more pieces than this, the scheduler can take seconds to refuse a pod that almost fits. */
#define PIECES_SEARCHED_MAX 4
#define SHARE_ID_LENGTH 10

/* What the claims of one pod are made from. */
struct draft {
    const struct planned_pod *pod;
    struct claim_options options;
    unsigned plans;
    const char *reason;
    const char *node;      /* NULL if none was chosen. Any pieces are then pinned */
    planned_pieces pieces; /* of all its claims */
};

static planned_pieces pieces_for(const struct draft *draft, const struct request *request)
{
    planned_pieces pieces = {0};

    VEC_FOREACH(piece, &draft->pieces)
        if (piece->request->request == request)
            VEC_PUSH(&pieces, *piece);
    return pieces;
}

static json_t *claim_object(const json_t *pod, const char *name, json_t *spec, const json_t *plan,
                            char *order)
{
    CLEANUP_FREE char *printed = json_print(plan), *label = order;

    return json_build("{s:s,s:s,s:{s:s,s:O,s:{s:s*},s:{s:s},s:[{s:s,s:s,s:O,s:O,s:b}]},s:o}", "apiVersion",
                      "resource.k8s.io/v1", "kind", "ResourceClaim", "metadata", "name", name, "namespace",
                      json_at(pod, "metadata.namespace"), "labels", KEY_SHARE_ORDER, label, "annotations",
                      KEY_PLAN, printed, "ownerReferences", "apiVersion", "v1", "kind", "Pod", "name",
                      json_at(pod, "metadata.name"), "uid", json_at(pod, "uid"), "controller", true, "spec",
                      spec);
}

static json_t *make_claim(const struct draft *draft, const struct container_entry *owner, const char *name)
{
    json_t *spec = claim_template_spec(&draft->pod->pod_request, owner, draft->options);
    json_auto_t *plan = json_build("{s:s*,s:s,s:i}", "node", draft->node, "reason", draft->reason, "plans",
                                   (int)draft->plans);
    bool orders = false;

    if (draft->pod->refused.count)
        json_object_set_new(plan, "refused", json_from_strings(&draft->pod->refused));
    for (size_t position = 0; position < owner->asked.wanted.count; position++) {
        planned_pieces pieces = pieces_for(draft, &owner->asked.wanted.items[position]);

        if (pieces.count && draft->node)
            claim_prefer(spec, position, &pieces);
        else if (pieces.count)
            claim_pin(spec, position, &pieces, &draft->pieces);
        VEC_FOREACH(piece, &pieces) {
            if (draft->node)
                json_array_append_new(json_ensure(plan, "devices", json_array()),
                                      json_string(piece->offer->name));
            orders |= piece->offer->exact;
        }
        VEC_FREE(&pieces);
    }
    if (json_object_set(plan, "without", draft->pod->excluded_models) == 0)
        claim_exclude_models(spec, draft->pod->excluded_models);
    return claim_object(draft->pod->object, name, spec, plan, orders ? plan_node_label(draft->node) : NULL);
}

/* Frees the draft's pieces. */
static json_t *make_decision(struct draft *draft)
{
    json_t *claims = json_array(), *key;
    const char *claim;

    draft->options.one_model = draft->pod->one_model;
    json_object_foreach(json_at(draft->pod->object, "ownClaims"), claim, key) {
        const struct container_entry *owner = pod_request_owner(&draft->pod->pod_request, claim);

        if (owner)
            json_array_append_new(claims, make_claim(draft, owner, strchr(json_string_value(key), '/') + 1));
    }
    VEC_FREE(&draft->pieces);
    return json_build("{s:s*,s:s,s:o}", "node", draft->node, "reason", draft->reason, "claims", claims);
}

json_t *decision_for_scheduler(const struct planned_pod *pod, struct claim_options options, unsigned plans,
                               const char *reason)
{
    return make_decision(&(struct draft){.pod = pod, .options = options, .plans = plans, .reason = reason});
}

static void add_piece(struct draft *draft, const struct fit_node *cards, size_t card, size_t request,
                      const struct offer *offer)
{
    VEC_PUSH(&draft->pieces, {&draft->pod->gpus.requests.items[request], cards->cards.items[card].uuid,
                              cards->cards.items[card].index, offer});
}

/* The claims of a pod that fits nowhere must be cheap to refuse, and must suit a node that an autoscaler
 * adds. A pod of many pieces therefore asks for the places that it would have on an idle node. If room turns
 * up in other places, the planner replaces its claims. */
static json_t *decide_to_wait(const struct cluster_model *model, struct draft *draft)
{
    CLEANUP(fit_node_clear) struct fit_node idle = {0};
    fit_placements placements = {0};
    unsigned pieces = 0;

    VEC_FOREACH(request, &draft->pod->gpus.requests)
        pieces += request->request->count;
    if (draft->pod->own_claims && pieces > PIECES_SEARCHED_MAX && pieces <= CLAIM_PIECES_MAX &&
        !model->has_attachable_cards)
        planner_choose_on_idle_node(model, draft->pod, &idle, &placements);
    VEC_FOREACH(placement, &placements)
        add_piece(draft, &idle, placement->card, placement->request, placement->offer);
    VEC_FREE(&placements);
    return make_decision(draft);
}

json_t *decision_of_plan(struct cluster_model *model, const struct planned_pod *pod, struct plan *plan,
                         struct claim_options options, unsigned plans)
{
    CLEANUP_FREE char *reason = plan_reason(plan, pod);
    struct draft draft = {.pod = pod, .options = options, .plans = plans, .reason = reason};

    if (plan->unjudged)
        return make_decision(&draft);
    /* Card order multiplies the scheduler's work for each node that it refuses. But a fabric's cards are not
     * the planner's, and need that order so that an attached one fills before the next is attached. */
    draft.options.workarounds &= model->has_attachable_cards && !plan->node;
    if (!plan->node)
        return decide_to_wait(model, &draft);

    json_auto_t *hash = json_digest(json_at(pod->object, "uid"));
    CLEANUP_FREE char *id = xstrndup(json_string_value(hash), SHARE_ID_LENGTH);

    planner_commit(model, pod, plan, id);
    draft.node = plan->node->name;
    draft.plans++;
    VEC_FOREACH(piece, &plan->cards.pieces)
        add_piece(&draft, &plan->node->gpus, piece->card, piece->request, &piece->offer);

    json_t *decision = make_decision(&draft);

    json_object_set_new(decision, "devices", json_from_strings(&plan->devices));
    return decision;
}
