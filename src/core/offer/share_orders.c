#include "core/offer/share_orders.h"

#include "core/offer/exact_share.h"

enum priority {
    PRIORITY_TAKEN,
    PRIORITY_OFFERED,
    PRIORITY_NEW,
    PRIORITY_COUNT,
};

static enum priority priority_of(const struct share_order *order, const struct offers *offers)
{
    if (order->taken)
        return PRIORITY_TAKEN;
    return offers_find(offers, order->name) ? PRIORITY_OFFERED : PRIORITY_NEW;
}

static unsigned count_of_namespace(const share_orders *orders, const char *namespace)
{
    unsigned count = 0;

    VEC_FOREACH(order, orders)
        count += streq(order->namespace, namespace);
    return count;
}

strings share_orders_choose(const share_orders *orders, const char *card, const struct offers *offers)
{
    struct exact_source source = exact_source_of(offers);
    share_orders valid = {0}, waiting = {0};
    strings names = {0};

    VEC_FOREACH(order, orders)
        if (exact_share_is_usable(&source, exact_share_in_name(card, order->name)))
            VEC_PUSH(&valid, *order);
    for (enum priority priority = 0; priority < PRIORITY_COUNT; priority++)
        VEC_FOREACH(order, &valid) {
            if (names.count == source.most || priority_of(order, offers) != priority)
                continue;
            if (priority == PRIORITY_NEW &&
                count_of_namespace(&waiting, order->namespace) >= source.most - source.most / 4)
                continue;
            if (strings_add_once(&names, order->name) && !order->taken)
                VEC_PUSH(&waiting, *order);
        }
    VEC_FREE(&valid);
    VEC_FREE(&waiting);
    return names;
}

void share_orders_apply(const strings *names, const char *card, struct offers *offers)
{
    for (size_t i = offers->list.count; i-- > 0;) {
        struct offer *offer = &offers->list.items[i];

        if (offer->exact && !strings_contain(names, offer->name)) {
            free(offer->name);
            VEC_REMOVE(&offers->list, offer);
        }
    }
    VEC_FOREACH(name, names) {
        if (offers_find(offers, *name))
            continue;

        /* The source points into the list, which moves as it grows. */
        struct exact_source source = exact_source_of(offers);
        struct offer offer = exact_share_offer(&source, exact_share_in_name(card, *name));

        offer.name = xstrdup(*name);
        VEC_PUSH(&offers->list, offer);
    }
}
