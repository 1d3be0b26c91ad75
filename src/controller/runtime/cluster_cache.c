#include "controller/runtime/cluster_cache.h"

#include "controller/runtime/resources.h"
#include "core/admission/claim_template.h"
#include "core/admission/limit_range.h"
#include "core/cluster/trimmed_objects.h"
#include "kube/informer.h"

#include <sys/param.h>

#define PAUSE_PER_SNAPSHOT_TIME 50
#define MANAGED_ONLY "?labelSelector=" KEY_MANAGED "%3Dtrue"
#define NAMED(name) "?fieldSelector=metadata.name%3D" name

struct watch {
    const char *query;
    json_t *(*keep)(json_t *object); /* NULL keeps objects whole */
};

static const struct watch usual_watches[KIND_COUNT] = {
    [KIND_POD] = {MANAGED_ONLY, cached_pod},
    [KIND_NODE] = {"?limit=20", cached_node},
    [KIND_NAMESPACE] = {"", cached_namespace},
    [KIND_LIMIT_RANGE] = {"", trim_limit_range},
    [KIND_CLAIM] = {MANAGED_ONLY, cached_claim},
    [KIND_TEMPLATE] = {MANAGED_ONLY, cached_template},
    /* The pages are small, as one parsed ResourceSlice can take a megabyte. */
    [KIND_RESOURCE_SLICE] = {"?limit=8&fieldSelector=spec.driver%3D" DRIVER_NAME, cached_resource_slice},
    [KIND_DEVICE_CLASS] = {"", NULL},
    [KIND_WEBHOOK_CONFIG] = {NAMED(REGISTRATION_NAME), NULL},
    [KIND_SECRET] = {NAMED(SECRET_NAME), NULL},
};

static const struct watch full_watches[KIND_COUNT] = {
    [KIND_POD] = {"", cached_pod_or_placeholder},
    [KIND_NODE] = {"?limit=20", cached_node_with_labels},
    [KIND_CLAIM] = {"", cached_claim},
};

struct kind_cache {
    struct cluster_cache *cache;
    struct informer *informer; /* NULL if the kind is not watched */
};

struct cluster_cache {
    struct kind_cache kinds[KIND_COUNT];
    struct cached_objects objects;
    struct cache_scope scope;
    void (*changed)(enum api_kind kind, void *context);
    void *context;

    struct snapshot snapshot;
    unsigned generation;
    bool snapshot_is_old;
    int64_t rebuild_at_us;
};

static void on_changed(void *context)
{
    struct kind_cache *of_kind = context;
    struct cluster_cache *cache = of_kind->cache;
    enum api_kind kind = (enum api_kind)(of_kind - cache->kinds);

    cache->objects.of[kind] = informer_objects(of_kind->informer);
    cache->snapshot_is_old |= kind == KIND_RESOURCE_SLICE || kind == KIND_NODE || kind == KIND_CLAIM;
    cache->changed(kind, cache->context);
}

struct cluster_cache *cluster_cache_new(struct kube *kube, const struct controller_options *options,
                                        struct cache_scope scope,
                                        void (*changed)(enum api_kind kind, void *context), void *context)
{
    struct cluster_cache *cache =
        NEW(struct cluster_cache, .scope = scope, .changed = changed, .context = context);

    for (enum api_kind kind = 0; kind < KIND_COUNT; kind++) {
        if (!cluster_cache_watches(cache, kind))
            continue;

        const struct watch *watch =
            scope.in_full & KIND_BIT(kind) ? &full_watches[kind] : &usual_watches[kind];
        CLEANUP_FREE char *collection =
            resource_path(kind, kind == KIND_SECRET ? options->namespace : NULL, NULL);
        CLEANUP_FREE char *path = xasprintf("%s%s", collection, watch->query);
        struct kind_cache *of_kind = &cache->kinds[kind];

        of_kind->cache = cache;
        of_kind->informer = informer_new(
            kube, path,
            &(struct informer_handlers){.keep = watch->keep, .changed = on_changed, .context = of_kind});
    }
    return cache;
}

void cluster_cache_free(struct cluster_cache *cache)
{
    if (!cache)
        return;
    snapshot_clear(&cache->snapshot);
    for (enum api_kind kind = 0; kind < KIND_COUNT; kind++)
        informer_free(cache->kinds[kind].informer);
    free(cache);
}

const struct cached_objects *cluster_cache_objects(const struct cluster_cache *cache)
{
    return &cache->objects;
}

bool cluster_cache_watches(const struct cluster_cache *cache, enum api_kind kind)
{
    return cache->scope.watched & KIND_BIT(kind);
}

bool cluster_cache_is_listed(const struct cluster_cache *cache, kind_set kinds)
{
    for (enum api_kind kind = 0; kind < KIND_COUNT; kind++)
        if (kinds & cache->scope.watched & KIND_BIT(kind) && !cache->objects.of[kind])
            return false;
    return true;
}

int64_t cluster_cache_stale_ms(const struct cluster_cache *cache, kind_set kinds)
{
    int64_t longest = 0;

    for (enum api_kind kind = 0; kind < KIND_COUNT; kind++)
        if (kinds & cache->scope.watched & KIND_BIT(kind))
            longest = MAX(longest, informer_stale_ms(cache->kinds[kind].informer));
    return longest;
}

static json_t *allocations(const struct cluster_cache *cache)
{
    json_t *found = json_array(), *claim;
    const char *key;

    if (cache->scope.in_full & KIND_BIT(KIND_CLAIM))
        json_object_foreach(cache->objects.of[KIND_CLAIM], key, claim)
            json_array_append(found, json_object_get(claim, "allocation"));
    return found;
}

static void rebuild_snapshot(struct cluster_cache *cache)
{
    const struct snapshot_objects *old = &cache->snapshot.objects;
    json_auto_t *resource_slices = objects_in_order(cache->objects.of[KIND_RESOURCE_SLICE]);
    json_auto_t *nodes = objects_in_order(cache->objects.of[KIND_NODE]), *claims = allocations(cache);

    /* Most changes are to fields that the trimmed objects leave out. */
    if (json_equal(resource_slices, old->resource_slices) && json_equal(nodes, old->nodes) &&
        json_equal(claims, old->claims))
        return;
    snapshot_clear(&cache->snapshot);
    cache->snapshot = snapshot_make((struct snapshot_objects){
        .resource_slices = TAKE(resource_slices), .nodes = TAKE(nodes), .claims = TAKE(claims)});
    cache->generation++;
}

const struct snapshot *cluster_cache_snapshot(struct cluster_cache *cache, unsigned *generation)
{
    int64_t start_us = now_us();

    if (cache->snapshot_is_old && start_us >= cache->rebuild_at_us) {
        rebuild_snapshot(cache);
        cache->snapshot_is_old = false;
        cache->rebuild_at_us = now_us() + PAUSE_PER_SNAPSHOT_TIME * (now_us() - start_us);
    }
    *generation = cache->generation;
    return &cache->snapshot;
}
