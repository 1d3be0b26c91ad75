#include "core/reconcile/claim_templates.h"

#include "core/admission/claim_template.h"
#include "core/api/pod.h"
#include "core/reconcile/groups.h"

/* Kubernetes' claim controller retries a pod whose template is missing after 5 ms, and doubles the wait each
 * time. Any change to the pod makes it retry at once, which is worth a write once the waits have grown. */
#define WAKE_AFTER_MS 80

struct run {
    const struct cached_objects *objects;
    struct claim_options options;
    int64_t delay_ms;
    struct timeline *timeline;
    struct actions *out;

    /* Arrays of pods, by the cache key of a template or group claim. */
    json_t *waiting; /* those that need it created */
    json_t *members; /* all that are in its group */
};

static bool is_due(struct run *run, const char *state, const char *name)
{
    return timeline_has_lasted(run->timeline, state, name, run->delay_ms);
}

static void add_pod(json_t *lists, const char *key, json_t *pod)
{
    json_array_append(json_ensure(lists, key, json_array()), pod);
}

static const char *group_of_key(const char *key)
{
    return claim_template_group(strchr(key, '/') + 1);
}

static const json_t *reference_to(const json_t *pod, const char *key)
{
    JSON_FOREACH(use, json_at(pod, "uses"))
        if (streq(json_string_value(use), key))
            return json_array_get(json_at(pod, "unbound.references"), use_index);
    return NULL;
}

/* Creates the object from the first of the pods whose annotation describes it. */
static void create(struct run *run, const char *key, json_t *pods)
{
    JSON_FOREACH(pod, pods) {
        json_auto_t *object = NULL;
        ERROR(err);

        if (claim_template_recover(json_string_at(pod, "unbound.request"), reference_to(pod, key),
                                   run->options, &object, &err) < 0) {
            actions_warn(run->out, pod, "ClaimNotCreated",
                         "cannot create %s: %s. Create the pod again from its original manifest", key,
                         err.message);
            continue;
        }
        json_object_set(json_at(object, "metadata"), "namespace", json_at(pod, "metadata.namespace"));
        actions_write(run->out, WRITE_CREATE, group_of_key(key) ? KIND_CLAIM : KIND_TEMPLATE, object, NULL)
            ->waiting_pods = json_incref(pods);
        return;
    }
}

static void wake_if_late(struct run *run, json_t *pod, bool lacks_template)
{
    const char *uid = json_string_at(pod, "uid");

    if (!lacks_template && !timeline_held_before(run->timeline, "template was missing", uid))
        return;
    if (timeline_has_lasted(run->timeline, "template was missing", uid, WAKE_AFTER_MS + run->delay_ms) &&
        !lacks_template && !json_true_at(pod, "unbound.woken"))
        actions_set_metadata(run->out, KIND_POD, pod, "annotations", KEY_WOKEN, uid);
}

static void sort_pod(struct run *run, json_t *pod)
{
    const json_t *unbound = json_object_get(pod, "unbound");
    bool lacks_template = false;

    if (!unbound && !json_object_get(pod, "terms"))
        return;
    JSON_FOREACH(use, json_object_get(pod, "uses")) {
        const char *key = json_string_value(use);

        if (group_of_key(key)) {
            add_pod(run->members, key, pod);
        } else if (unbound && !json_object_get(run->objects->of[KIND_TEMPLATE], key)) {
            add_pod(run->waiting, key, pod);
            lacks_template = true;
        }
    }
    if (json_object_get(unbound, "lacksClaim"))
        wake_if_late(run, pod, lacks_template);
}

static void lift_gate(struct run *run, json_t *pod)
{
    json_t *gates = json_at(pod, "unbound.gates");

    if (gates && is_due(run, "gated", json_string_at(pod, "uid")))
        actions_write(run->out, WRITE_PATCH, KIND_POD, pod,
                      json_build("{s:{s:o}}", "spec", "schedulingGates", gates_without(gates, GROUP_GATE)));
}

/* A claim that has other terms than its members want is deleted by claim_cleanup, and then created here. */
static void reconcile_group(struct run *run, const char *key, json_t *members)
{
    json_t *claim = json_object_get(run->objects->of[KIND_CLAIM], key);
    const json_t *deciding = group_deciding_member(claim, members);
    json_auto_t *agreeing = json_array();

    JSON_FOREACH(pod, members) {
        const char *terms = json_string_at(pod, "terms");
        ERROR(conflict);

        if (!json_at(pod, "unbound"))
            continue;
        if (!terms)
            actions_warn(run->out, pod, "ClaimNotCreated",
                         "the annotation " KEY_REQUEST " does not describe this pod's group. Create the pod "
                         "again from its original manifest");
        else if (group_check_terms(group_of_key(key), terms, deciding, &conflict) < 0)
            actions_warn(run->out, pod, "GroupConflict",
                         "%s. Until then it waits for the other members to leave", conflict.message);
        else if (group_claim_is_ready(claim, terms))
            lift_gate(run, pod);
        else
            json_array_append(agreeing, pod);
    }
    if (!json_array_size(agreeing))
        return;
    if (!json_at(claim, "groupTerms"))
        json_object_set(run->waiting, key, agreeing);
    else if (streq(json_string_at(claim, "groupTerms"), json_string_at(deciding, "terms")) &&
             json_true_at(claim, "marked") && is_due(run, "marked", key))
        actions_set_metadata(run->out, KIND_CLAIM, claim, "annotations", KEY_UNUSED, NULL);
}

void claim_templates_decide(const struct cached_objects *objects, struct claim_options options,
                            int64_t delay_ms, struct timeline *timeline, struct actions *out)
{
    json_auto_t *waiting = json_object(), *members = json_object();
    struct run run = {objects, options, delay_ms, timeline, out, waiting, members};
    const char *key;
    json_t *value;

    json_object_foreach(objects->of[KIND_POD], key, value)
        sort_pod(&run, value);
    json_object_foreach(members, key, value)
        reconcile_group(&run, key, value);
    json_object_foreach(waiting, key, value)
        if (is_due(&run, "missing", key))
            create(&run, key, value);
}
