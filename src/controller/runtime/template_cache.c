#include "controller/runtime/template_cache.h"

#include "core/admission/admission.h"
#include "core/api/pod.h"

#define KEY_UNUSED KEY_PREFIX "unused"
#define RESOURCE_API "/apis/resource.k8s.io/v1"

/* A copy of the members of `object` that the NULL-terminated `keys` name. */
static json_t *pick(const json_t *object, const char *const *keys)
{
    json_t *picked = json_object();

    for (; *keys; keys++)
        json_object_set(picked, *keys, json_object_get(object, *keys));
    return picked;
}

static json_t *keep_metadata(json_t *object)
{
    static const char *const keys[] = {"name", "namespace", "resourceVersion", "deletionTimestamp", NULL};
    static const char *const annotations[] = {KEY_REQUEST, KEY_TERMS, KEY_UNUSED, NULL};
    json_t *metadata = pick(json_at(object, "metadata"), keys);

    json_object_set_new(metadata, "annotations", pick(json_at(object, "metadata.annotations"), annotations));
    return json_build("{s:o}", "metadata", metadata);
}

static json_t *keep_pod(json_t *pod)
{
    json_t *kept = keep_metadata(pod);

    json_object_set(kept, "resourceClaims", pod_has_ended(pod) ? NULL : json_at(pod, "spec.resourceClaims"));
    return kept;
}

static struct informer *watch(struct kube *kube, const char *collection,
                              const struct informer_handlers *handlers)
{
    CLEANUP_FREE char *selector = kube_path("?labelSelector=%s", KEY_MANAGED "=true");
    CLEANUP_FREE char *path = xasprintf("%s%s", collection, selector);

    return informer_new(kube, path, handlers);
}

void stock_open(struct stock *stock, struct kube *kube, void (*changed)(void *context), void *context)
{
    const struct informer_handlers for_needs = {
        .keep = keep_metadata, .changed = changed, .context = context};
    const struct informer_handlers for_pods = {.keep = keep_pod, .changed = changed, .context = context};

    *stock = (struct stock){
        .kube = kube,
        .templates = watch(kube, RESOURCE_API "/resourceclaimtemplates", &for_needs),
        .group_claims = watch(kube, RESOURCE_API "/resourceclaims", &for_needs),
        .pods = watch(kube, "/api/v1/pods", &for_pods),
    };
}

void stock_close(struct stock *stock)
{
    informer_free(stock->templates);
    informer_free(stock->group_claims);
    informer_free(stock->pods);
}

bool stock_is_known(const struct stock *stock)
{
    return informer_objects(stock->templates) && informer_objects(stock->group_claims) &&
           informer_objects(stock->pods);
}

json_t *stock_find(const struct stock *stock, const char *namespace, const char *name)
{
    CLEANUP_FREE char *key = xasprintf("%s/%s", namespace, name);

    return json_object_get(
        informer_objects(claim_template_group(name) ? stock->group_claims : stock->templates), key);
}

bool stock_is_marked(const json_t *need)
{
    return json_object_get(json_at(need, "metadata.annotations"), KEY_UNUSED);
}

bool stock_is_leaving(const json_t *object)
{
    return json_string_at(object, "metadata.deletionTimestamp");
}

static void call(const struct stock *stock, enum kube_verb verb, const char *namespace, const char *name,
                 json_t *body, kube_reply_fn *done, void *context)
{
    const char *kind = claim_template_group(name) ? "resourceclaims" : "resourceclaimtemplates";
    CLEANUP_FREE char *path = verb == KUBE_POST
                                  ? kube_path(RESOURCE_API "/namespaces/%s/%s", namespace, kind)
                                  : kube_path(RESOURCE_API "/namespaces/%s/%s/%s", namespace, kind, name);

    kube_call(stock->kube, verb, path, body, done, context);
}

void stock_get(const struct stock *stock, const char *namespace, const char *name, kube_reply_fn *done,
               void *context)
{
    call(stock, KUBE_GET, namespace, name, NULL, done, context);
}

void stock_create(const struct stock *stock, const char *namespace, json_t *need, kube_reply_fn *done,
                  void *context)
{
    call(stock, KUBE_POST, namespace, json_string_at(need, "metadata.name"), json_incref(need), done,
         context);
}

void stock_mark(const struct stock *stock, const json_t *seen, bool unused, kube_reply_fn *done,
                void *context)
{
    call(stock, KUBE_MERGE_PATCH, json_string_at(seen, "metadata.namespace"),
         json_string_at(seen, "metadata.name"),
         json_build("{s:{s:O, s:{s:s?}}}", "metadata", "resourceVersion",
                    json_at(seen, "metadata.resourceVersion"), "annotations", KEY_UNUSED,
                    unused ? "true" : NULL),
         done, context);
}

void stock_delete(const struct stock *stock, const json_t *seen, kube_reply_fn *done, void *context)
{
    call(stock, KUBE_DELETE, json_string_at(seen, "metadata.namespace"),
         json_string_at(seen, "metadata.name"),
         json_build("{s:{s:O}}", "preconditions", "resourceVersion",
                    json_at(seen, "metadata.resourceVersion")),
         done, context);
}

void stock_list_members(const struct stock *stock, const char *namespace, const char *group,
                        kube_reply_fn *done, void *context)
{
    CLEANUP_FREE char *selector = xasprintf(KEY_MEMBER_OF "=%s", group);
    CLEANUP_FREE char *path = kube_path("/api/v1/namespaces/%s/pods?labelSelector=%s", namespace, selector);

    kube_list(stock->kube, path, done, context);
}
