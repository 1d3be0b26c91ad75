#include "core/budget/estimate.h"

#include "core/fit/exact.h"
#include "core/planner/planner.h"
#include "core/planner/written_claims.h"

#include <sys/param.h>

/* One way to serve one request. */
struct option {
    struct charged_piece piece;
    unsigned count;
    bool is_doubtful; /* the selectors may not match it, or may match another driver's device */
};

/* One request, or all the pieces that the planner has chosen for a claim. */
struct demand {
    const char *claim;
    json_t *asked;     /* NULL for a hand-written claim */
    bool counts_asked; /* it is the claim's first */
    VEC(struct option) options;
    charged_pieces planned;
    int64_t *least, *most; /* for each cap */
};

typedef VEC(struct demand) demands;

static void demand_clear(struct demand *demand)
{
    json_decref(demand->asked);
    VEC_FREE(&demand->options);
    VEC_FREE(&demand->planned);
    free(demand->least);
    free(demand->most);
}

void estimate_clear(struct estimate *estimate)
{
    json_decref(TAKE(estimate->approvals));
    json_decref(TAKE(estimate->excluded_models));
}

card_kinds card_kinds_of(const struct snapshot *snapshot)
{
    card_kinds kinds = {0};

    VEC_FOREACH(node, &snapshot->nodes)
        VEC_FOREACH(card, &node->gpus.cards) {
            bool is_new = true;

            VEC_FOREACH(kind, &kinds)
                is_new &= (*kind)->offers != card->offers || !streq((*kind)->product, card->product);
            if (is_new)
                VEC_PUSH(&kinds, card);
        }
    return kinds;
}

static void add_options(struct demand *demand, const struct fit_card *card, const struct planned_pod *pod,
                        const struct offer_filter *filter)
{
    struct offer exact;

    if (fit_pod_mismatch(&pod->gpus, card) == MISMATCH_PRODUCT)
        return;
    for (const struct filter_alternative *way = filter->alternatives;
         way < filter->alternatives + filter->alternative_count; way++)
        VEC_FOREACH(offer, &card->offers->list)
            if (alternative_matches(way, offer) && filter_matches(filter, card->offers, offer))
                VEC_PUSH(&demand->options, {.piece = charged_piece_of(card, offer), .count = way->count});
    if (pod->own_claims && !wants_several_pieces(&pod->gpus) && fit_exact_share(card, filter, &exact))
        VEC_PUSH(&demand->options, {.piece = charged_piece_of(card, &exact), .count = 1});
}

/* With no such card in the cluster yet, the request counts as what it asks for, so that an autoscaler can add
 * one. */
static void add_rewritten(demands *list, const struct estimate_inputs *in, const struct planned_pod *pod,
                          const struct container_entry *owner, const json_t *claim)
{
    size_t first = list->count;

    VEC_FOREACH(request, &pod->gpus.requests) {
        if (!streq(request->claim, owner->claim))
            continue;

        struct demand *demand = VEC_PUSH(
            list, {.claim = owner->claim, .asked = asked_by(owner), .counts_asked = list->count == first});

        VEC_FOREACH(card, in->kinds)
            add_options(demand, *card, pod, &request->filter);
        if (!demand->options.count)
            VEC_PUSH(&demand->options,
                     {.piece.mib = (int64_t)MAX(request->request->size.of[MEASURE_MEMORY], 1),
                      .count = request->request->count});
    }
    JSON_FOREACH(device, list->count > first ? json_at(claim, "plan.devices") : NULL)
        charged_pieces_add(&list->items[first].planned, in->snapshot, json_string_at(claim, "plan.node"),
                           json_string_value(device));
}

static void add_written_options(struct demand *demand, const struct estimate_inputs *in,
                                const json_t *alternative)
{
    const json_t *class = json_object_get(in->device_classes, json_string_at(alternative, "deviceClassName"));
    bool takes_all = streq(json_string_at(alternative, "allocationMode"), "All"), matches = false;

    VEC_FOREACH(card, in->kinds)
        VEC_FOREACH(offer, &(*card)->offers->list) {
            enum cel_result result = json_true_at(alternative, "adminAccess")
                                         ? CEL_FALSE
                                         : alternative_may_select(alternative, class, *card, offer);

            if (result == CEL_FALSE)
                continue;
            matches = true;
            VEC_PUSH(&demand->options,
                     {charged_piece_of(*card, offer), takes_all ? 1 : alternative_count(alternative),
                      result == CEL_UNKNOWN && !is_of_our_class(alternative)});
            if (takes_all)
                VEC_PUSH(&demand->options, {charged_piece_of(*card, offer), CLAIM_PIECES_MAX, true});
        }
    if (!matches)
        VEC_PUSH(&demand->options, {.count = 0});
}

static void add_written(demands *list, const struct estimate_inputs *in, const char *name,
                        const json_t *claim)
{
    JSON_FOREACH(request, json_at(json_array_get(json_at(claim, "wanted"), 1), "requests")) {
        json_auto_t *alternatives = request_alternatives(request);
        struct demand *demand = VEC_PUSH(list, {.claim = name});

        JSON_FOREACH(alternative, alternatives)
            add_written_options(demand, in, alternative);
    }
}

struct estimator {
    const struct estimate_inputs *in;
    const json_t *pod;
    int64_t *left;
    struct estimate result;
};

static int64_t charge_of_option(const struct cap *cap, const struct demand *demand,
                                const struct option *option)
{
    int64_t each = charge_of(cap, &option->piece, 1, demand->asked);

    return cap->resource && demand->asked ? each * demand->counts_asked : each * option->count;
}

/* It also notes the cap that the smallest failing option passes. */
static bool is_affordable(struct estimator *run, const struct demand *demand, const struct option *option)
{
    VEC_FOREACH(cap, run->in->caps) {
        int64_t charge = cap_covers_pod(cap, run->pod) ? charge_of_option(cap, demand, option) : 0;

        if (!charge || charge <= run->left[cap - run->in->caps->items])
            continue;
        if (!run->result.short_cap || (cap == run->result.short_cap && charge < run->result.needed)) {
            run->result.short_cap = cap;
            run->result.needed = charge;
        }
        return false;
    }
    return true;
}

/* Takes the least that the demand can come to from what is left. Returns false if even that is too much. */
static bool take_least(struct estimator *run, struct demand *demand)
{
    const caps *list = run->in->caps;
    json_auto_t *usable_models = json_object();
    bool found = false;

    demand->least = xcalloc(list->count + 1, sizeof(*demand->least));
    demand->most = xcalloc(list->count + 1, sizeof(*demand->most));
    run->result.short_cap = NULL;
    VEC_FOREACH(option, &demand->options) {
        bool affordable = is_affordable(run, demand, option);

        json_object_set_new(affordable ? usable_models : run->result.excluded_models, option->piece.product,
                            json_true());
        for (size_t i = 0; (affordable || option->is_doubtful) && i < list->count; i++) {
            int64_t charge = charge_of_option(&list->items[i], demand, option),
                    sure = option->is_doubtful ? 0 : charge;

            demand->least[i] = found ? MIN(demand->least[i], sure) : sure;
            demand->most[i] = MAX(demand->most[i], charge);
        }
        found |= affordable || option->is_doubtful;
    }
    VEC_FOREACH(option, &demand->options)
        if (json_object_get(usable_models, option->piece.product))
            json_object_del(run->result.excluded_models, option->piece.product);
    for (size_t i = 0; i < list->count; i++)
        run->left[i] -= demand->least[i];
    return found;
}

static void add_amount(json_t *object, const char *key, int64_t amount)
{
    json_object_set_new(object, key, json_integer(json_integer_value(json_object_get(object, key)) + amount));
}

/* Caps with one ID count the same thing, so the one with the least left decides. */
static int64_t left_under_id(const struct estimator *run, const char *id)
{
    int64_t least = INT64_MAX;

    VEC_FOREACH(cap, run->in->caps)
        if (streq(cap->id, id))
            least = MIN(least, run->left[cap - run->in->caps->items]);
    return MAX(least, 0);
}

static void approve(struct estimator *run, const struct demand *demand)
{
    json_t *approval = json_ensure(run->result.approvals, demand->claim, json_build("{s:{}}", "most"));
    json_auto_t *extra = json_object();
    int64_t largest_mib = 0;

    for (size_t i = 0; i < run->in->caps->count; i++) {
        const struct cap *cap = &run->in->caps->items[i];

        if (!json_object_get(extra, cap->id)) {
            int64_t more = MIN(demand->most[i] - demand->least[i], left_under_id(run, cap->id));

            add_amount(extra, cap->id, more);
            add_amount(json_at(approval, "most"), cap->id, demand->least[i] + more);
        }
        run->left[i] -= json_integer_value(json_object_get(extra, cap->id));
        if (!cap_covers_pod(cap, run->pod))
            json_object_set_new(json_at(approval, "most"), cap->id, json_null());
    }
    VEC_FOREACH(option, &demand->options)
        largest_mib = MAX(largest_mib, option->piece.mib * option->count);
    if (json_object_set(approval, "asked", demand->asked) == 0)
        add_amount(approval, "largestMiB", largest_mib);
}

/* A planned claim needs only its pieces, which leaves the rest of the budget to the others of a burst. */
static void narrow_to_plan(struct estimator *run, const struct demand *demand)
{
    json_t *most = json_at(json_object_get(run->result.approvals, demand->claim), "most");

    if (!demand->planned.count || cap_exceeded(run->in->caps, most, &demand->planned, demand->asked))
        return;
    VEC_FOREACH(cap, run->in->caps)
        if (cap_covers_pod(cap, run->pod))
            json_object_set_new(
                most, cap->id,
                json_integer(charge_of(cap, demand->planned.items, demand->planned.count, demand->asked)));
}

struct estimate estimate_pod(const struct estimate_inputs *inputs, const json_t *pod, json_t *claims)
{
    CLEANUP_FREE int64_t *left = xmemdup(inputs->left, inputs->caps->count * sizeof(*left));
    struct estimator run = {inputs, pod, left, {.excluded_models = json_object()}};
    CLEANUP(planned_pod_clear) struct planned_pod planned = {0};
    bool own_claims = json_at(pod, "ownClaims"), fits = true;
    demands list = {0};
    const char *name;
    json_t *claim;
    ERROR(ignored);

    planned_pod_read(pod, PLACEMENT_PACK, own_claims, inputs->flat && !own_claims, &planned, &ignored);
    json_object_foreach(claims, name, claim) {
        const struct container_entry *owner =
            ignored.message ? NULL : pod_request_owner(&planned.pod_request, name);

        if (owner)
            add_rewritten(&list, inputs, &planned, owner, claim);
        else
            add_written(&list, inputs, name, claim);
    }
    VEC_FOREACH(demand, &list)
        fits = fits && take_least(&run, demand);
    if (fits) {
        run.result.approvals = json_object();
        VEC_FOREACH(demand, &list)
            approve(&run, demand);
        VEC_FOREACH(demand, &list)
            narrow_to_plan(&run, demand);
    }
    VEC_CLEAR(&list, demand_clear);
    return run.result;
}
