#include "controller/runtime/cluster_cache.h"

#include "controller/runtime/resources.h"
#include "core/admission/claim_template.h"
#include "core/admission/limit_range.h"
#include "core/budget/quota.h"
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

static const struct watch watches[KIND_COUNT] = {
    [KIND_POD] = {"", cached_pod},
    [KIND_NODE] = {"?limit=20", cached_node},
    [KIND_NAMESPACE] = {"", cached_namespace},
    [KIND_LIMIT_RANGE] = {"", trim_limit_range},
    [KIND_DISRUPTION_BUDGET] = {"", trim_disruption_budget},
    [KIND_QUOTA] = {"", trim_budget},
    [KIND_CLAIM] = {"", cached_claim},
    [KIND_TEMPLATE] = {MANAGED_ONLY, cached_template},
    /* The pages are small, as one parsed ResourceSlice can take a megabyte. */
    [KIND_RESOURCE_SLICE] = {"?limit=8&fieldSelector=spec.driver%3D" DRIVER_NAME, cached_resource_slice},
    [KIND_DEVICE_CLASS] = {"", NULL},
    [KIND_WEBHOOK_CONFIG] = {NAMED(REGISTRATION_NAME), NULL},
    [KIND_SECRET] = {NAMED(SECRET_NAME), NULL},
};

struct kind_cache {
    struct cluster_cache *cache;
    struct informer *informer; /* NULL if the kind is not watched */
};

struct cluster_cache {
    struct kind_cache kinds[KIND_COUNT];
    struct cached_objects objects;
    kind_set watched;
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
    cache->snapshot_is_old |= kind == KIND_RESOURCE_SLICE;
    cache->changed(kind, cache->context);
}

struct cluster_cache *cluster_cache_new(struct kube *kube, const struct controller_options *options,
                                        kind_set watched, void (*changed)(enum api_kind kind, void *context),
                                        void *context)
{
    struct cluster_cache *cache =
        NEW(struct cluster_cache, .watched = watched, .changed = changed, .context = context);

    for (enum api_kind kind = 0; kind < KIND_COUNT; kind++) {
        if (!cluster_cache_watches(cache, kind))
            continue;

        const struct watch *watch = &watches[kind];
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
    return cache->watched & KIND_BIT(kind);
}

bool cluster_cache_is_listed(const struct cluster_cache *cache, kind_set kinds)
{
    for (enum api_kind kind = 0; kind < KIND_COUNT; kind++)
        if (kinds & cache->watched & KIND_BIT(kind) && !cache->objects.of[kind])
            return false;
    return true;
}

int64_t cluster_cache_stale_ms(const struct cluster_cache *cache, kind_set kinds)
{
    int64_t longest = 0;

    for (enum api_kind kind = 0; kind < KIND_COUNT; kind++)
        if (kinds & cache->watched & KIND_BIT(kind))
            longest = MAX(longest, informer_stale_ms(cache->kinds[kind].informer));
    return longest;
}

static bool have_same_offers(json_t *resource_slices, const json_t *others)
{
    static const char *const keys[] = {"pool", "generation", "count", "foreign", "attachable", "cards"};

    JSON_FOREACH(resource_slice, resource_slices)
        for (size_t i = 0; i < COUNT_OF(keys); i++)
            if (!json_equal(json_object_get(resource_slice, keys[i]),
                            json_object_get(json_array_get(others, resource_slice_index), keys[i])))
                return false;
    return json_array_size(resource_slices) == json_array_size(others);
}

static void rebuild_snapshot(struct cluster_cache *cache)
{
    json_auto_t *resource_slices = objects_in_order(cache->objects.of[KIND_RESOURCE_SLICE]);

    /* Most changes are to the published room, or to exact shares. */
    if (have_same_offers(resource_slices, cache->snapshot.objects.resource_slices))
        return;
    snapshot_clear(&cache->snapshot);
    cache->snapshot = snapshot_make((struct snapshot_objects){.resource_slices = TAKE(resource_slices)});
    cache->generation++;
}

const struct snapshot *cluster_cache_snapshot(struct cluster_cache *cache, bool current, unsigned *generation)
{
    int64_t start_us = now_us();

    if (cache->snapshot_is_old && (current || start_us >= cache->rebuild_at_us)) {
        rebuild_snapshot(cache);
        cache->snapshot_is_old = false;
        cache->rebuild_at_us = now_us() + PAUSE_PER_SNAPSHOT_TIME * (now_us() - start_us);
    }
    *generation = cache->generation;
    return &cache->snapshot;
}

const struct snapshot *cluster_cache_current_snapshot(void *cache)
{
    unsigned generation;

    return cluster_cache_snapshot(cache, true, &generation);
}
