#include "core/budget/allowance.h"

struct allowance allowance_make(json_t *quotas, const json_t *pod, json_t *approvals)
{
    struct allowance allowance = {caps_read(quotas, json_string_at(pod, "metadata.namespace")),
                                  json_object()};
    const char *name, *id;
    json_t *approval, *amount;

    json_object_foreach(approvals, name, approval)
        json_object_foreach(json_at(approval, "most"), id, amount)
            json_object_set_new(allowance.most, id,
                                json_is_null(amount)
                                    ? json_null()
                                    : json_integer(json_integer_value(amount) +
                                                   json_integer_value(json_object_get(allowance.most, id))));
    return allowance;
}

void allowance_clear(struct allowance *allowance)
{
    caps_clear(&allowance->caps);
    json_decref(TAKE(allowance->most));
}

bool allowance_covers(const struct allowance *allowance, const charged_pieces *pieces, const json_t *asked)
{
    return !cap_exceeded(&allowance->caps, allowance->most, pieces, asked);
}

static bool accepts(const struct planned_pod *pod, const struct model_node *node,
                    const struct card_choice *choice)
{
    const struct allowance *allowance = pod->accepts_context;
    json_auto_t *asked =
        pod->pod_request.containers.count ? asked_by(pod->pod_request.containers.items) : NULL;
    charged_pieces pieces = {0};

    VEC_FOREACH(piece, &choice->pieces)
        VEC_PUSH(&pieces, charged_piece_of(&node->gpus.cards.items[piece->card], &piece->offer));

    bool covered = allowance_covers(allowance, &pieces, asked);

    VEC_FREE(&pieces);
    return covered;
}

void allowance_apply(struct allowance *allowance, json_t *excluded_models, struct planned_pod *pod)
{
    const char *model;
    json_t *value;

    pod->accepts = allowance->caps.count ? accepts : NULL;
    pod->accepts_context = allowance;
    json_object_foreach(pod->gpus.product_cache ? excluded_models : NULL, model, value) {
        pod->gpus.product = pod->gpus.product ? pod->gpus.product : "*";
        json_object_set_new(pod->gpus.product_cache, model, json_false());
    }
}
