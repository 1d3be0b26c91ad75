#include "cli/why_pod.h"

#include "base/format.h"
#include "cli/eviction_policy.h"
#include "core/budget/quota.h"
#include "core/cluster/node_filter.h"
#include "core/cluster/trimmed_objects.h"
#include "core/reconcile/cached_objects.h"

#include <time.h>

#define BLOCKERS_READ_MAX 64

int get_pod(struct kube *kube, const char *namespace, const char *name, json_t **out, struct error *err)
{
    CLEANUP_FREE char *path = kube_path("/api/v1/namespaces/%s/pods/%s", namespace, name);

    return kube_call_now(kube, KUBE_GET, path, NULL, out, err);
}

int get_workload(struct kube *kube, const char *namespace, struct workload *workload, struct error *err)
{
    const struct workload_kind *kind = workload->kind;
    CLEANUP_FREE char *path =
        kube_path("/apis/%s/v1/namespaces/%s/%s/%s", kind->group, namespace, kind->plural, workload->name);
    CLEANUP_FREE char *pods_path = kube_path("/api/v1/namespaces/%s/pods", namespace);
    CLEANUP(kube_listing_clear) struct kube_listing pods = {.path = pods_path, .keep = trim_owned_pod};

    if (kube_call_now(kube, KUBE_GET, path, NULL, &workload->object, err) < 0) {
        CLEANUP_FREE char *clean_home = printable(namespace), *clean_name = printable(workload->name);

        if (err->code == HTTP_STATUS_NOT_FOUND) {
            error_format(err, 0, "namespace \"%s\" has no %s \"%s\"", clean_home, kind->name, clean_name);
            return error_hint(err, "name its namespace with -n");
        }
        if (err->code != HTTP_STATUS_FORBIDDEN)
            return -1;
        error_clear(err);
    }
    kube_list_many(kube, &pods, 1);
    if (pods.failure.message)
        return error_set(err, "%s", pods.failure.message);
    workload_select_pods(workload, pods.items);
    return 0;
}

static int get_claims(const struct cluster_client *client, const json_t *pod, json_t *claims,
                      struct error *err)
{
    json_auto_t *names = pod_claim_names(pod);
    const char *key;
    json_t *name, *claim;

    json_object_foreach(names, key, name) {
        if (!json_is_string(name))
            continue;

        CLEANUP_FREE char *path =
            kube_path("/apis/resource.k8s.io/v1/namespaces/%s/resourceclaims/%s",
                      json_string_at(pod, "metadata.namespace"), json_string_value(name));

        if (kube_call_now(client->kube, KUBE_GET, path, NULL, &claim, err) == 0)
            json_object_set_new(claims, key, claim);
        else if (err->code != HTTP_STATUS_NOT_FOUND)
            return -1;
    }
    error_clear(err);
    return 0;
}

/* Events only add detail, so it is not an error if the user may not read them. */
static json_t *get_events(const struct cluster_client *client, const json_t *pod)
{
    CLEANUP_FREE char *path =
        kube_path("/api/v1/namespaces/%s/events?fieldSelector=involvedObject.uid=%s",
                  json_string_at(pod, "metadata.namespace"), json_string_at(pod, "metadata.uid"));
    json_auto_t *list = NULL;
    ERROR(ignored);

    kube_list_now(client->kube, path, &list, &ignored);
    return json_incref(json_at(list, "items"));
}

/* A card that several nodes can reach is a pool of its own. */
static bool uses_other_pools(json_t *claims, const char *node)
{
    const char *key;
    json_t *claim;

    json_object_foreach(claims, key, claim)
        JSON_FOREACH(result, json_at(claim, "status.allocation.devices.results"))
            if (streq(json_string_at(result, "driver"), DRIVER_NAME) &&
                !streq(json_string_at(result, "pool"), node))
                return true;
    return false;
}

/* For a scheduled pod it is enough to read its node's offers and its own claims, which takes fewer rights. */
static int get_snapshot(const struct cluster_client *client, struct why_input *input, struct snapshot *out,
                        struct error *err)
{
    const char *node = json_string_at(input->pod, "spec.nodeName"), *key;
    CLEANUP(object_lists_clear)
    struct object_lists lists = object_lists_make(uses_other_pools(input->claims, node) ? NULL : node);
    json_t *claim;

    if (!json_object_size(input->claims))
        return 0;
    lists.of[OBJECTS_NODES].keep = trim_node_for_placement;
    lists.of[OBJECTS_WAITING_PODS].path = NULL;
    if (node)
        lists.of[OBJECTS_CLAIMS].path = NULL;
    object_lists_fetch(&lists, client);
    for (enum object_kind kind = 0; kind <= OBJECTS_CLAIMS; kind++) {
        if (lists.of[kind].failure.code == HTTP_STATUS_FORBIDDEN)
            input->forbidden = true;
        else if (object_lists_check(&lists, kind, err) < 0)
            return -1;
    }
    if (node) {
        lists.of[OBJECTS_CLAIMS].items = json_array();
        json_object_foreach(input->claims, key, claim)
            json_array_append_new(lists.of[OBJECTS_CLAIMS].items, trim_claim(claim));
    }
    *out = object_lists_to_snapshot(&lists);
    return 0;
}

/* Adds an object to those by key. Takes over `path`. */
static bool get_trimmed(struct kube *kube, char *path, json_t *(*trim)(json_t *object), json_t *trimmed)
{
    CLEANUP_FREE char *owned = path;
    json_auto_t *reply = NULL, *items = json_array(), *by_key = NULL;
    ERROR(ignored);

    if (kube_call_now(kube, KUBE_GET, owned, NULL, &reply, &ignored) < 0)
        return false;
    if (!json_at(reply, "items"))
        json_array_append_new(items, trim(reply));
    JSON_FOREACH(item, json_at(reply, "items"))
        json_array_append_new(items, trim(item));
    by_key = objects_by_key(items);
    return json_object_update(trimmed, by_key) == 0;
}

/* Whether a StatefulSet's pod may be moved depends on the set's other pods. */
static void add_stateful_sets(struct kube *kube, json_t *pods)
{
    CLEANUP(strings_clear) strings namespaces = {0};
    const char *key;
    json_t *pod;

    json_object_foreach(pods, key, pod)
        if (stateful_set_of(pod))
            strings_add_once(&namespaces, json_string_at(pod, "metadata.namespace"));
    VEC_FOREACH(namespace, &namespaces)
        get_trimmed(kube,
                    kube_path("/api/v1/namespaces/%s/pods?labelSelector=statefulset.kubernetes.io/pod-name",
                              *namespace),
                    cached_pod, pods);
}

/* This only adds detail, so it leaves out a pod of which the user may not read everything. */
static void add_obstacles(struct kube *kube, json_t *pod, struct why_answer *answer)
{
    json_auto_t *pods = json_object(), *namespaces = json_object(), *budgets = json_object();
    json_auto_t *waiting = cached_pod(pod);
    CLEANUP(eviction_view_clear)
    struct eviction_view view = {.pods = pods, .namespaces = namespaces, .now_s = time(NULL)};
    ERROR(ignored);

    if (!json_array_size(answer->waits_for) || !json_at(waiting, "unscheduled") ||
        eviction_policy_fetch(kube, &view.policy, &ignored) < 0)
        return;
    JSON_FOREACH(entry, answer->waits_for) {
        const char *home = json_string_at(entry, "namespace");

        if (entry_index < BLOCKERS_READ_MAX &&
            (json_object_get(namespaces, home) ||
             (get_trimmed(kube, kube_path("/apis/policy/v1/namespaces/%s/poddisruptionbudgets", home),
                          trim_disruption_budget, budgets) &&
              get_trimmed(kube, kube_path("/api/v1/namespaces/%s", home), cached_namespace, namespaces))))
            get_trimmed(kube, kube_path("/api/v1/namespaces/%s/pods/%s", home, json_string_at(entry, "pod")),
                        cached_pod, pods);
    }
    add_stateful_sets(kube, pods);
    eviction_view_index(&view, budgets, &(stored_plans){0});
    why_add_obstacles(&view, waiting, answer);
}

static json_t *get_missing_templates(struct kube *kube, const json_t *pod, const json_t *claims)
{
    json_t *missing = json_object();

    JSON_FOREACH(reference, json_at(pod, "spec.resourceClaims")) {
        const char *name = json_string_at(reference, "resourceClaimTemplateName");
        ERROR(err);

        if (!name || json_object_get(claims, json_string_at(reference, "name")))
            continue;

        CLEANUP_FREE char *path =
            kube_path("/apis/resource.k8s.io/v1/namespaces/%s/resourceclaimtemplates/%s",
                      json_string_at(pod, "metadata.namespace"), name);

        if (kube_call_now(kube, KUBE_GET, path, NULL, NULL, &err) < 0 && err.code == HTTP_STATUS_NOT_FOUND)
            json_object_set_new(missing, name, json_true());
    }
    return missing;
}

int explain_pod(const struct cluster_client *client, json_t *pod, const struct workload *workload,
                struct why_answer *out, struct error *err)
{
    CLEANUP(snapshot_clear) struct snapshot snapshot = {0};
    json_auto_t *claims = json_object();

    if (get_claims(client, pod, claims, err) < 0)
        return -1;

    json_auto_t *events = get_events(client, pod), *quotas = json_object();
    json_auto_t *missing = get_missing_templates(client->kube, pod, claims);
    struct why_input input = {.pod = pod,
                              .events = events,
                              .claims = claims,
                              .snapshot = &snapshot,
                              .missing_templates = missing,
                              .workload = workload};

    if (get_trimmed(
            client->kube,
            kube_path("/api/v1/namespaces/%s/resourcequotas", json_string_at(pod, "metadata.namespace")),
            trim_budget, quotas))
        input.quotas = quotas;
    if (get_snapshot(client, &input, &snapshot, err) < 0)
        return -1;
    *out = why_explain(&input);
    add_obstacles(client->kube, pod, out);
    return 0;
}
