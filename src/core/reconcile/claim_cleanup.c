#include "core/reconcile/claim_cleanup.h"

#include "core/reconcile/groups.h"

#include <sys/param.h>

/* Time for a pod that was admitted just before its claim was marked to be stored, and so to show as a
 * member. */
#define STORING_MS 1000
#define ANY_TERMS ""

struct run {
    json_t *uses; /* by cache key: the set of the terms that its pods want */
    int64_t keep_ms;
    size_t max;
    struct timeline *timeline;
    json_t *unused;
};

static void note_uses(json_t *uses, const json_t *pod)
{
    const char *terms = json_string_at(pod, "terms");

    JSON_FOREACH(use, json_object_get(pod, "uses")) {
        const char *key = json_string_value(use);
        json_t *wanted = json_object_get(uses, key);

        json_object_set_new(wanted ? wanted : json_ensure(uses, key, json_object()),
                            terms ? terms : ANY_TERMS, json_true());
    }
}

static bool is_used(const json_t *uses, const char *key, const json_t *object)
{
    const json_t *wanted = json_object_get(uses, key);
    const char *terms = json_string_at(object, "groupTerms");

    if (!terms)
        return wanted;
    return json_true_at(object, "reserved") || json_object_get(wanted, terms) ||
           json_object_get(wanted, ANY_TERMS);
}

static void list_as_unused_when_due(struct run *run, const char *state, const char *key, json_t *object,
                                    int64_t wait_ms)
{
    const json_t *first = json_array_get(run->unused, 0);

    if (!timeline_has_lasted(run->timeline, state, key, wait_ms) ||
        json_array_size(run->unused) == run->max ||
        (first && !json_equal(json_at(first, "metadata.namespace"), json_at(object, "metadata.namespace"))))
        return;
    json_array_append(run->unused, object);
    timeline_restart(run->timeline, state, key);
}

static void collect_group_claim(struct run *run, const char *key, json_t *claim, struct actions *out)
{
    int64_t wait_ms = json_object_get(run->uses, key) ? 0 : run->keep_ms / 2;
    /* A claim that has changed may have been unmarked meanwhile, so its wait starts again. */
    CLEANUP_FREE char *state =
        xasprintf("unused at version %s", json_string_at(claim, "metadata.resourceVersion"));

    if (json_true_at(claim, "marked"))
        list_as_unused_when_due(run, state, key, claim, MAX(wait_ms, STORING_MS));
    else if (timeline_has_lasted(run->timeline, state, key, wait_ms))
        actions_set_metadata(out, KIND_CLAIM, claim, "annotations", KEY_UNUSED, "true");
}

json_t *claim_cleanup_decide(const struct cached_objects *objects, int64_t keep_ms, size_t max,
                             struct timeline *timeline, struct actions *out)
{
    json_auto_t *uses = json_object();
    struct run run = {uses, keep_ms, max, timeline, json_array()};
    const char *key;
    json_t *object;

    json_object_foreach(objects->of[KIND_POD], key, object)
        note_uses(uses, object);
    json_object_foreach(objects->of[KIND_CLAIM], key, object)
        if (json_at(object, "groupTerms") && !json_true_at(object, "leaving") && !is_used(uses, key, object))
            collect_group_claim(&run, key, object, out);
    json_object_foreach(objects->of[KIND_TEMPLATE], key, object)
        if (!json_true_at(object, "leaving") && !is_used(uses, key, object))
            list_as_unused_when_due(&run, "unused", key, object, keep_ms);
    return run.unused;
}

void claim_cleanup_confirm(json_t *unused, json_t *live_pods, struct actions *out)
{
    json_auto_t *uses = json_object();

    JSON_FOREACH(pod, live_pods)
        note_uses(uses, pod);
    JSON_FOREACH(object, unused) {
        CLEANUP_FREE char *key = xasprintf("%s/%s", json_string_at(object, "metadata.namespace"),
                                           json_string_at(object, "metadata.name"));

        if (!is_used(uses, key, object))
            actions_write(out, WRITE_DELETE, json_at(object, "groupTerms") ? KIND_CLAIM : KIND_TEMPLATE,
                          object, NULL);
    }
}
