#include "core/planner/request_mix.h"

#include "core/cluster/request_text.h"
#include "core/request/resource_names.h"

#include <sys/param.h>

#define UNREADABLE (-1)

static void kind_free(struct request_kind **kind)
{
    fit_pod_clear(&(*kind)->gpus);
    pod_request_clear(&(*kind)->pod_request);
    free(*kind);
}

void request_mix_clear(struct request_mix *mix)
{
    VEC_CLEAR(&mix->kinds, kind_free);
    VEC_FREE(&mix->weighed);
    json_decref(TAKE(mix->kind_by_text));
}

/* Pods with different containers often ask for the same, so the key is made from the parsed request. */
static json_int_t find_or_add_kind(struct request_mix *mix, const char *text)
{
    struct request_kind *kind = xcalloc(1, sizeof(*kind));
    ERROR(ignored);

    if (pod_request_parse(text, &kind->pod_request, &ignored) < 0 || !kind->pod_request.containers.count) {
        kind_free(&kind);
        return UNREADABLE;
    }
    kind->gpus = fit_pod_make(&kind->pod_request, false);

    const struct request *hardest = kind->gpus.requests.items->request;
    CLEANUP_FREE char *size = format_size(&hardest->size);
    CLEANUP_FREE char *key = xasprintf("%u %s %s %d %s", hardest->count, hardest->resource_name, size,
                                       hardest->isolation, hardest->choice ? hardest->choice : "");
    const json_t *position = json_ensure(mix->kind_by_text, key, json_integer((json_int_t)mix->kinds.count));
    bool on_different_cards =
        size_is_set(&hardest->size) || resource_kind(hardest->resource_name) == RESOURCE_CARDS;

    kind->cards = on_different_cards ? hardest->count : 1;
    if (json_integer_value(position) == (json_int_t)mix->kinds.count)
        VEC_PUSH(&mix->kinds, kind);
    else
        kind_free(&kind);
    return json_integer_value(position);
}

void request_mix_add(struct request_mix *mix, const json_t *pod)
{
    const char *text = json_string_at(pod_needs(pod), "request");

    if (!text)
        return;
    if (!mix->kind_by_text)
        mix->kind_by_text = json_object();
    if (!json_object_get(mix->kind_by_text, text))
        json_object_set_new(mix->kind_by_text, text, json_integer(find_or_add_kind(mix, text)));

    json_int_t position = json_integer_value(json_object_get(mix->kind_by_text, text));
    struct host_amounts host = pod_host_amounts(pod);

    if (position == UNREADABLE || !mix->kinds.items)
        return;
    mix->kinds.items[position]->pods++;
    host_amounts_add(&mix->kinds.items[position]->host_total, &host, 1);
    mix->pods++;
}

static int compare_most_cards_first(const void *left, const void *right)
{
    const struct request_kind *a = *(struct request_kind *const *)left,
                              *b = *(struct request_kind *const *)right;

    return COMPARE(b->pods * b->cards, a->pods * a->cards);
}

bool request_mix_weigh(struct request_mix *mix)
{
    unsigned pods = 0;

    if (mix->pods <= mix->pods_when_weighed + mix->pods_when_weighed / 20)
        return false;
    mix->pods_when_weighed = mix->pods;
    VEC_FREE(&mix->weighed);
    VEC_FOREACH(kind, &mix->kinds)
        VEC_PUSH(&mix->weighed, *kind);
    VEC_SORT(&mix->weighed, compare_most_cards_first);
    mix->weighed.count = MIN(mix->weighed.count, MIX_KINDS_MAX);

    VEC_FOREACH(kind, &mix->weighed)
        pods += (*kind)->pods;
    VEC_FOREACH(kind, &mix->weighed) {
        (*kind)->weight = (double)(*kind)->pods / pods;
        for (int r = 0; r < HOST_RESOURCE_COUNT; r++)
            (*kind)->host.of[r] = (*kind)->host_total.of[r] / (*kind)->pods;
    }
    return true;
}
