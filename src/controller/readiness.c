#include "controller/readiness.h"

#include "controller/runtime/resources.h"

#define STALE_AFTER_MS 10000
#define READY_AGAIN_AFTER_MS 40000

bool controller_is_stale(const struct runtime *runtime)
{
    return cluster_cache_stale_ms(runtime->cache, ALL_KINDS) >= STALE_AFTER_MS;
}

bool controller_is_ready(const struct runtime *runtime, const struct installation *installation,
                         struct text *reason)
{
    if (!workaround_poll_has_decided(runtime->workarounds) || !installation_is_complete(installation)) {
        text_add(reason, "not yet in step with the API server\n");
        return false;
    }
    if (cluster_cache_is_listed(runtime->cache, ALL_KINDS) && !controller_is_stale(runtime)) {
        text_add(reason, "ok\n");
        return true;
    }
    text_add(reason, "some caches do not follow the API server\n");
    for (enum api_kind kind = 0; kind < KIND_COUNT; kind++) {
        int64_t stale_ms = cluster_cache_stale_ms(runtime->cache, KIND_BIT(kind));

        if (stale_ms)
            text_add(reason, "%s: stale for %d s\n", resource_plural(kind), (int)(stale_ms / 1000));
    }
    return cluster_cache_stale_ms(runtime->cache, ALL_KINDS) >= READY_AGAIN_AFTER_MS &&
           !leader_is_elsewhere(runtime->leader);
}
