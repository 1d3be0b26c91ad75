#include "core/reconcile/fabric.h"

#include <sys/param.h>

struct publisher {
    json_t *present; /* the fabric's cached ResourceSlices, by name */
    json_t *wanted;  /* the set of the names that stay */
    json_t *owners;
    struct actions *out;
};

/* Two cards must never be next at once, so a successor waits until the cache shows that the last one is
 * not. */
static void choose_next_card(const struct fabric_list *list, const struct fabric_step *steps,
                             struct fabric_publication *publication)
{
    unsigned first = 0;

    VEC_FOREACH(card, &list->cards) {
        const struct fabric_step *step = &steps[card - list->cards.items];

        if (step->holder || step->closed || card->config.excluded)
            continue;
        if (card->card.number == publication->next_card)
            return;
        first = first ? first : card->card.number;
    }
    publication->next_card = publication->next_card || publication->pending ? 0 : first;
}

/* Returns whether the card's ResourceSlices were up to date. */
static bool publish_card(const struct publisher *publisher, const struct fabric_listing *listing)
{
    CLEANUP_FREE char *pool = fabric_card_pool(listing->card);
    json_auto_t *digest = fabric_pool_digest(listing), *current = json_object();
    json_int_t generation = 1, count = -1;
    const char *name;
    json_t *cached;

    json_object_foreach(publisher->present, name, cached)
        if (streq(json_string_at(cached, "fabric.pool.name"), pool))
            generation = MAX(generation, json_integer_at(cached, "fabric.pool.generation") +
                                             !json_equal(json_at(cached, "fabric.digest"), digest));
    json_object_foreach(publisher->present, name, cached)
        if (json_equal(json_at(cached, "fabric.digest"), digest) &&
            json_integer_at(cached, "fabric.pool.generation") == generation) {
            json_object_set(current, name, cached);
            count = json_integer_at(cached, "fabric.pool.resourceSliceCount");
        }
    json_object_update(publisher->wanted, current);
    if ((json_int_t)json_object_size(current) == count)
        return true;

    json_auto_t *objects = fabric_pool(listing);

    JSON_FOREACH(object, objects) {
        name = json_string_at(object, "metadata.name");
        if (json_object_get(current, name))
            continue;
        json_object_set_new(publisher->wanted, name, json_true());
        json_object_set_new(json_at(object, "spec.pool"), "generation", json_integer(generation));
        json_object_update_new(json_at(object, "metadata"),
                               json_build("{s:{s:O},s:O*}", "annotations", FABRIC_DIGEST_ANNOTATION, digest,
                                          "ownerReferences", publisher->owners));
        if ((cached = json_object_get(publisher->present, name)))
            actions_write(publisher->out, WRITE_REPLACE, KIND_RESOURCE_SLICE, cached, json_incref(object));
        else
            actions_write(publisher->out, WRITE_CREATE, KIND_RESOURCE_SLICE, object, NULL);
    }
    return !json_array_size(objects);
}

void fabric_publish(const struct cached_objects *objects, const struct fabric_list *list,
                    const struct fabric_step *steps, json_t *owners, struct fabric_publication *publication,
                    struct actions *out)
{
    json_auto_t *present = json_object(), *wanted = json_object();
    const struct publisher publisher = {present, wanted, owners, out};
    const char *name;
    json_t *cached;

    json_object_foreach(objects->of[KIND_RESOURCE_SLICE], name, cached)
        if (json_object_get(cached, "fabric"))
            json_object_set(present, name, cached);
    choose_next_card(list, steps, publication);
    publication->pending = false;
    VEC_FOREACH(card, &list->cards) {
        const struct fabric_step *step = &steps[card - list->cards.items];
        enum fabric_index unused =
            card->card.number == publication->next_card ? FABRIC_INDEX_NEXT : FABRIC_INDEX_SPARE;
        const struct fabric_listing listing = {.list = list,
                                               .card = card,
                                               .config = step->holder ? &step->order.config : &card->config,
                                               .hostnames = &step->hostnames,
                                               .closed = step->closed,
                                               .index = step->holder ? FABRIC_INDEX_IN_USE : unused,
                                               .layout = publication->layout};

        publication->pending |= !publish_card(&publisher, &listing);
    }
    json_object_foreach(present, name, cached)
        if (!json_object_get(wanted, name))
            actions_write(out, WRITE_DELETE, KIND_RESOURCE_SLICE, cached, NULL);
}

void fabric_write_orders(const struct cached_objects *objects, const struct fabric_list *list,
                         const struct fabric_step *steps, struct actions *out)
{
    const char *name;
    json_t *node;

    json_object_foreach(objects->of[KIND_NODE], name, node) {
        json_auto_t *orders = fabric_orders_for(node, list, steps);
        const json_t *given = json_at(node, "orders");

        if (given ? json_equal(orders, given) : !json_object_size(orders))
            continue;

        CLEANUP_FREE char *text = json_print(orders);

        actions_set_metadata(out, KIND_NODE, node, "annotations", FABRIC_ORDERS, text);
    }
}

void fabric_refuse_unlisted(const struct fabric_list *list, fabric_claims *claims)
{
    VEC_FOREACH(claim, claims) {
        size_t listed = 0;

        VEC_FOREACH(card, &list->cards) {
            CLEANUP_FREE char *pool = fabric_card_pool(card);

            listed += fabric_claim_count(claim, pool);
        }
        if (listed < json_array_size(claim->results))
            fabric_claim_refuse(claim, "its card is no longer in the fabric");
    }
}

void fabric_write_verdicts(const fabric_claims *claims, const char *time, struct actions *out)
{
    VEC_FOREACH(claim, claims) {
        json_t *patch = fabric_claim_patch(claim, time);

        if (patch)
            actions_write(out, WRITE_PATCH_STATUS, KIND_CLAIM, claim->object, patch)->log = xasprintf(
                "claim %s/%s %s%s", json_string_at(claim->object, "metadata.namespace"),
                json_string_at(claim->object, "metadata.name"),
                claim->refusal ? "is sent back: " : "may bind", claim->refusal ? claim->refusal : "");
    }
}
