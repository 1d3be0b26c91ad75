#include "view/status.h"

#include "base/format.h"
#include "core/cluster/health.h"
#include "core/cluster/request_text.h"
#include "core/offer/memory_limit.h"
#include "view/card_layout.h"

#define STATUS_VERSION 1

bool scope_has_card(const struct status_scope *scope, const struct cluster_node *node,
                    const struct fit_card *card)
{
    if (scope->node && !streq(scope->node, node->name))
        return false;
    VEC_FOREACH(hold, &card->holds)
        if (streq(hold->holder->namespace, scope->namespace))
            return true;
    return !scope->namespace;
}

char *scope_waiting_requests(const struct status_scope *scope, const json_t *waiting_pod)
{
    CLEANUP(pod_request_clear) struct pod_request pod_request = {0};
    ERROR(ignored);

    if (scope->node ||
        (scope->namespace && !streq(scope->namespace, json_string_at(waiting_pod, "metadata.namespace"))) ||
        pod_request_parse(json_string_at(waiting_pod, "record"), &pod_request, &ignored) < 0 ||
        !pod_request.containers.count)
        return NULL;

    CLEANUP(fit_pod_clear) struct fit_pod pod = fit_pod_make(&pod_request, false);
    CLEANUP_FREE char *words = format_requests(&pod);
    return printable(words);
}

/* Zero stands for an amount that is unknown, or that does not apply. */
static json_t *amount(uint64_t value)
{
    return value ? json_integer((json_int_t)value) : json_null();
}

json_t *piece_to_json(const struct offer *offer, const struct fit_holder *holder)
{
    enum memory_limit limit = offer->limits_container          ? LIMIT_CONTAINER
                              : offer->sharing == SHARING_MPS  ? LIMIT_PROCESS
                              : offer->sharing == SHARING_NONE ? LIMIT_HARDWARE
                                                               : LIMIT_NONE;

    return json_build(
        "{s:s, s:s, s:s?, s:o, s:o, s:o, s:o, s:o, s:s, s:s, s:O, s:s}", "device", offer->name, "isolation",
        offer_isolation(offer), "profile", offer->profile ? offer->profile->name : NULL, "placement",
        offer->profile ? json_integer(offer->start) : json_null(), "memoryMiB",
        amount(offer_rated_mib(offer)), "usableMiB", amount(offer->memory_mib), "shares",
        amount(offer->shares), "replicas", amount(offer->replicas), "namespace", holder->namespace, "claim",
        holder->claim, "pods", holder->pods, "memoryLimit", memory_limit_words[limit]);
}

static json_t *card_status(const struct fit_card *card)
{
    CLEANUP(card_layout_clear) struct card_layout layout = card_layout_of(card);
    const char *detail;
    enum health health = health_of(card, &detail);
    json_t *pieces = json_array();

    VEC_FOREACH(segment, &layout.segments)
        if (segment->holder)
            json_array_append_new(pieces, piece_to_json(segment->offer, segment->holder));
    return json_build("{s:s, s:i, s:s, s:s, s:s, s:s, s:s?, s:o, s:I, s:I, s:I, s:I, s:i, s:o}", "name",
                      card->name, "index", (int)card->index, "uuid", card->uuid, "product", card->product,
                      "driverVersion", card->driver_version, "health", health_words[health], "healthDetail",
                      detail, "memoryMiB", amount(layout.memory_mib), "freeMiB",
                      (json_int_t)layout.free.rated_mib, "freeUsableMiB", (json_int_t)layout.free.usable_mib,
                      "largestMiB", (json_int_t)layout.free.largest_request_mib, "largestUsableMiB",
                      (json_int_t)layout.free.largest_usable_mib, "freeTimeSlicedShares",
                      (int)layout.free.time_sliced_shares, "pieces", pieces);
}

json_t *status_to_json(const struct snapshot *snapshot, const struct status_scope *scope)
{
    json_t *nodes = json_array(), *waiting = json_array();

    VEC_FOREACH(node, &snapshot->nodes) {
        json_auto_t *cards = json_array();

        VEC_FOREACH(card, &node->gpus.cards)
            if (scope_has_card(scope, node, card))
                json_array_append_new(cards, card_status(card));
        if (json_array_size(cards))
            json_array_append_new(nodes, json_build("{s:s, s:s?, s:O}", "name", node->name, "trouble",
                                                    node_trouble(node), "cards", cards));
    }
    JSON_FOREACH(pod, snapshot->objects.waiting_pods) {
        CLEANUP_FREE char *words = scope_waiting_requests(scope, pod);

        if (words)
            json_array_append_new(waiting, json_build("{s:O?, s:O?, s:s}", "namespace",
                                                      json_at(pod, "metadata.namespace"), "pod",
                                                      json_at(pod, "metadata.name"), "asksFor", words));
    }
    return json_build("{s:i, s:o, s:o}", "version", STATUS_VERSION, "nodes", nodes, "waiting", waiting);
}
