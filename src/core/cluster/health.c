#include "core/cluster/health.h"

const char *const health_words[] = {"healthy", "closed", "draining", "drained", "unhealthy"};

enum health health_of(const struct fit_card *card, const char **detail)
{
    enum health health = HEALTH_OK;

    *detail = NULL;
    VEC_FOREACH(offer, &card->offers->list) {
        const char *fault = after_prefix(offer->closed, "unhealthy: ");

        if (fault) {
            *detail = fault;
            return HEALTH_UNHEALTHY;
        }
        if (streq(offer->closed, "drained")) {
            health = card->holds.count ? HEALTH_DRAINING : HEALTH_DRAINED;
            *detail = NULL;
        } else if (offer->closed && health == HEALTH_OK) {
            health = HEALTH_CLOSED;
            *detail = offer->closed;
        }
    }
    return health;
}

const char *node_trouble(const struct cluster_node *node)
{
    if (node->object && !json_true_at(node->object, "ready"))
        return "not ready";
    if (json_true_at(node->object, "cordoned"))
        return "cordoned";
    return node->complete ? NULL : "offers incomplete";
}
