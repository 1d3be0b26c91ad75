#include "view/drain_progress.h"

#include "base/format.h"
#include "core/api/pod.h"
#include "core/card/drain.h"
#include "core/cluster/trimmed_objects.h"
#include "core/dra/claim.h"
#include "core/dra/device.h"

#include <limits.h>

#define ALL "all"
#define CARDS_NAMED_MAX 16

static bool covers(const char *value, const struct fit_card *card)
{
    uint64_t number = UINT_MAX;

    parse_unsigned(after_prefix(card->name, "gpu-"), UINT_MAX, &number);
    return drain_covers(
        value, &(struct card){.uuid = (char *)card->uuid, .index = card->index, .number = (unsigned)number});
}

bool drain_value_is_all(const char *value)
{
    return drain_covers(value, &(struct card){.index = UINT_MAX, .number = UINT_MAX});
}

static bool looks_like_a_card(const char *word)
{
    const char *number = after_prefix(word, "gpu-"), *uuid = after_prefix(word, "GPU-");
    uint64_t ignored;

    if (uuid)
        return *uuid && !uuid[strspn(uuid, "0123456789abcdef-")];
    return parse_unsigned(number ? number : word, UINT_MAX, &ignored);
}

/* Adds the card's name, which unlike its index never moves to another card. */
static int resolve(const char *word, const struct cluster_node *node, strings *names, struct error *err)
{
    CLEANUP(strings_clear) strings known = {0};
    CLEANUP_FREE char *clean = printable(word);

    if (!looks_like_a_card(word)) {
        error_format(err, 0, "\"%s\" is not a card", clean);
        return error_hint(err, "name one as gpu-0, by its index or by its UUID; a node goes after --node");
    }
    if (!node) {
        strings_add_once(names, word);
        return 0;
    }
    VEC_FOREACH(card, &node->gpus.cards) {
        if (covers(word, card)) {
            strings_add_once(names, card->name);
            return 0;
        }
        strings_add(&known, "%s", card->name);
    }

    CLEANUP_FREE char *list = format_list(&known, CARDS_NAMED_MAX);

    error_format(err, 0, "%s offers no card \"%s\"", node->name, clean);
    return error_hint(err, "its cards are %s", list);
}

static int resolve_all(const strings *cards, const struct cluster_node *node, strings *names,
                       struct error *err)
{
    VEC_FOREACH(operand, cards) {
        CLEANUP(strings_clear) strings words = strings_split(*operand, ",");

        if (!words.count)
            return error_set(err, "a card's name is empty");
        VEC_FOREACH(word, &words)
            if (streq(*word, ALL))
                strings_add_once(names, ALL);
            else if (resolve(*word, node, names, err) < 0)
                return -1;
    }
    if (!cards->count)
        strings_add(names, ALL);
    return 0;
}

/* The cards that the annotation names. A word that names no offered card is kept as it is. */
static strings names_in(const char *value, const struct cluster_node *node)
{
    CLEANUP(strings_clear) strings words = strings_split(value ? value : "", ",");
    strings names = {0};
    ERROR(unknown);

    VEC_FOREACH(word, &words)
        if (resolve(*word, node, &names, &unknown) < 0)
            strings_add_once(&names, *word);
    return names;
}

int drain_value_with(const char *value, const struct cluster_node *node, const strings *cards, char **out,
                     struct error *err)
{
    CLEANUP(strings_clear) strings names = names_in(value, node);

    if (resolve_all(cards, node, &names, err) < 0)
        return -1;
    *out =
        drain_value_is_all(value) || strings_contain(&names, ALL) ? xstrdup(ALL) : strings_join(&names, ",");
    return 0;
}

int drain_value_without(const char *value, const struct cluster_node *node, const strings *cards, char **out,
                        struct error *err)
{
    CLEANUP(strings_clear) strings names = names_in(value, node), resumed = {0};

    *out = NULL;
    if (resolve_all(cards, node, &resumed, err) < 0)
        return -1;
    if (strings_contain(&resumed, ALL))
        return 0;
    if (drain_value_is_all(value)) {
        if (!node)
            return error_set(err,
                             "all cards are drained, and the node does not list them; resume all of them");
        strings_clear(&names);
        VEC_FOREACH(card, &node->gpus.cards)
            strings_add(&names, "%s", card->name);
    }
    VEC_FOREACH(name, &resumed)
        strings_remove(&names, *name);
    if (names.count)
        *out = strings_join(&names, ",");
    return 0;
}

strings drain_value_added(const char *before, const char *after)
{
    CLEANUP(strings_clear) strings earlier = names_in(before, NULL);
    strings added = names_in(after, NULL);

    VEC_FOREACH(name, &earlier)
        strings_remove(&added, *name);
    return added;
}

/* Whether `now` still drains all that `value` did. */
static bool still_holds(const char *value, const char *now, const struct cluster_node *node)
{
    CLEANUP(strings_clear) strings asked = names_in(value, node), standing = names_in(now, node);

    VEC_FOREACH(name, &asked)
        if (!strings_contain(&standing, *name))
            return drain_value_is_all(now);
    return true;
}

static bool has_answered(const json_t *object, const char *state)
{
    const char *acted_on = after_prefix(json_string_at(object, "drainState"), state);

    return acted_on && streq(acted_on, json_string_at(object, "drain"));
}

enum drain_stage drain_stage(const char *value, const json_t *object, const struct cluster_node *node)
{
    CLEANUP_FREE char *asked = printable(value);

    if (!still_holds(asked, json_string_at(object, "drain"), node))
        return DRAIN_CANCELLED;
    if (has_answered(object, "invalid: "))
        return DRAIN_INVALID;
    if (has_answered(object, "drained: "))
        return DRAIN_DONE;
    for (size_t i = 0; node && i < node->gpus.cards.count; i++)
        VEC_FOREACH(offer, &node->gpus.cards.items[i].offers->list)
            if (!offer->closed && covers(value, &node->gpus.cards.items[i]))
                return DRAIN_UNANSWERED;
    return has_answered(object, "waiting: ") ? DRAIN_WAITING : DRAIN_UNANSWERED;
}

bool resume_is_done(const json_t *object, const struct cluster_node *node)
{
    for (size_t i = 0; node && i < node->gpus.cards.count; i++)
        VEC_FOREACH(offer, &node->gpus.cards.items[i].offers->list)
            if (streq(offer->closed, "drained") &&
                !covers(json_string_at(object, "drain"), &node->gpus.cards.items[i]))
                return false;
    return !json_at(object, "drainState") || has_answered(object, "waiting: ") ||
           has_answered(object, "drained: ") || has_answered(object, "invalid: ");
}

static void add_user(json_t *users, const char *namespace, const char *name, json_t *uid)
{
    CLEANUP_FREE char *key = xasprintf("%s/%s", namespace, name);

    json_object_set_new(users, key,
                        json_build("{s:s, s:s, s:O?}", "namespace", namespace, "name", name, "uid", uid));
}

json_t *drain_card_users(const char *value, const struct cluster_node *node, json_t *plugin_pods)
{
    json_t *users = json_object();

    JSON_FOREACH(pod, node ? NULL : plugin_pods)
        add_user(users, json_string_at(pod, "metadata.namespace"), json_string_at(pod, "metadata.name"),
                 json_at(pod, "uid"));
    for (size_t c = 0; node && c < node->gpus.cards.count; c++) {
        if (!covers(value, &node->gpus.cards.items[c]))
            continue;
        VEC_FOREACH(hold, &node->gpus.cards.items[c].holds)
            for (size_t i = 0; i < json_array_size(hold->holder->pods); i++)
                add_user(users, hold->holder->namespace,
                         json_string_value(json_array_get(hold->holder->pods, i)),
                         json_array_get(hold->holder->uids, i));
    }
    return users;
}

json_t *trim_plugin_pod(json_t *pod)
{
    if (!pod_gpu_limit(pod) || pod_has_ended(pod))
        return NULL;
    return json_build("{s:o, s:O?}", "metadata", trim_metadata(pod), "uid", json_at(pod, "metadata.uid"));
}

json_t *trim_admin_claim(json_t *claim)
{
    json_auto_t *pools = json_object(), *pods = json_array();

    JSON_FOREACH(result, json_at(claim, "status.allocation.devices.results")) {
        const char *device = json_string_at(result, "device");

        if (streq(json_string_at(result, "driver"), DRIVER_NAME) &&
            (json_true_at(result, "adminAccess") || streq(device, DEVICE_MONITOR) ||
             streq(device, DEVICE_MANAGEMENT)))
            json_object_set_new(pools, json_string_at(result, "pool"), json_true());
    }
    if (!json_object_size(pools))
        return NULL;
    JSON_FOREACH(consumer, json_at(claim, "status.reservedFor"))
        if (!json_at(consumer, "apiGroup") && streq(json_string_at(consumer, "resource"), "pods"))
            json_array_append(pods, json_at(consumer, "name"));
    return json_build("{s:o, s:O, s:O}", "metadata", trim_metadata(claim), "pools", pools, "pods", pods);
}

strings drain_admin_pods(const char *node, json_t *claims)
{
    strings pods = {0};

    JSON_FOREACH(claim, claims) {
        if (!json_object_get(json_at(claim, "pools"), node))
            continue;
        JSON_FOREACH(pod, json_at(claim, "pods")) {
            CLEANUP_FREE char *name =
                xasprintf("%s/%s", json_string_at(claim, "metadata.namespace"), json_string_value(pod));

            strings_add_once(&pods, name);
        }
    }
    strings_sort(&pods);
    return pods;
}
