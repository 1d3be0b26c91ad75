#include "view/status.h"

#include "base/format.h"
#include "core/cluster/room.h"

#define STATUS_VERSION 1

bool scope_has_card(const struct status_scope *scope, const struct cluster_node *host,
                    const struct cluster_card *card)
{
    if (scope->node && !streq(scope->node, host->name))
        return false;
    VEC_FOREACH(holding, &card->holdings)
        if (streq(holding->holder->namespace, scope->namespace))
            return true;
    return !scope->namespace;
}

char *scope_waiting_ask(const struct status_scope *scope, const json_t *waiting_pod)
{
    CLEANUP(pod_request_clear) struct pod_request pod_request = {0};
    ERROR(ignored);

    if (scope->node ||
        (scope->namespace && !streq(scope->namespace, json_string_at(waiting_pod, "metadata.namespace"))) ||
        pod_request_parse(json_string_at(waiting_pod, "record"), &pod_request, &ignored) < 0 ||
        !pod_request.containers.count)
        return NULL;

    CLEANUP(ask_clear) struct ask ask = ask_of(&pod_request);
    CLEANUP_FREE char *words = format_ask(&ask);
    return printable(words);
}

/* Zero stands for an amount that is unknown, or that does not apply. */
static json_t *amount(uint64_t value)
{
    return value ? json_integer((json_int_t)value) : json_null();
}

json_t *holding_to_json(const struct cluster_card *card, const struct holding *holding)
{
    const struct listed *offer = holding->offer;

    return json_build("{s:s+, s:s, s:s?, s:o, s:o, s:o, s:o, s:o, s:s, s:s, s:O}", "device", card->name,
                      offer->suffix, "isolation", listed_isolation(offer), "profile", offer->profile,
                      "placement", offer->profile ? json_integer(offer->start) : json_null(), "memoryMiB",
                      amount(offer->rated_mib), "usableMiB", amount(offer->usable_mib), "shares",
                      amount(offer->shares), "replicas", amount(offer->replicas), "namespace",
                      holding->holder->namespace, "claim", holding->holder->claim, "pods",
                      holding->holder->pods);
}

static json_t *card_status(const struct cluster_card *card)
{
    CLEANUP(room_clear) struct room room = room_of(card);
    const char *detail;
    enum health health = health_of(card, &detail);
    json_t *pieces = json_array();

    VEC_FOREACH(stretch, &room.stretches)
        if (stretch->holder)
            json_array_append_new(pieces, holding_to_json(card, stretch));
    return json_build("{s:s, s:i, s:s, s:s, s:s, s:s, s:s?, s:o, s:I, s:I, s:i, s:o}", "name", card->name,
                      "index", (int)card->index, "uuid", card->uuid, "product", card->product,
                      "driverVersion", card->driver_version, "health", health_words[health], "healthDetail",
                      detail, "memoryMiB", amount(card->shape->memory_mib), "freeMiB",
                      (json_int_t)room.free_mib, "largestMiB", (json_int_t)room.largest_mib,
                      "freeTimeSlicedShares", (int)room.free_shares, "pieces", pieces);
}

json_t *status_to_json(const struct snapshot *snapshot, const struct status_scope *scope)
{
    json_t *nodes = json_array(), *waiting = json_array();

    VEC_FOREACH(host, &snapshot->hosts) {
        json_auto_t *cards = json_array();

        VEC_FOREACH(card, &host->cards)
            if (scope_has_card(scope, host, card))
                json_array_append_new(cards, card_status(card));
        if (json_array_size(cards))
            json_array_append_new(nodes, json_build("{s:s, s:s?, s:O}", "name", host->name, "trouble",
                                                    host_trouble(host), "cards", cards));
    }
    JSON_FOREACH(pod, snapshot->objects.waiting_pods) {
        CLEANUP_FREE char *ask = scope_waiting_ask(scope, pod);

        if (ask)
            json_array_append_new(waiting, json_build("{s:O?, s:O?, s:s}", "namespace",
                                                      json_at(pod, "metadata.namespace"), "pod",
                                                      json_at(pod, "metadata.name"), "asksFor", ask));
    }
    return json_build("{s:i, s:o, s:o}", "version", STATUS_VERSION, "nodes", nodes, "waiting", waiting);
}
