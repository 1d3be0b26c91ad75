#include "node/control/namespace_cache.h"

#include "base/log.h"
#include "core/ledger/watched_pod.h"

struct entry {
    char *name, *text;
    struct call *call;
    int64_t asked_ms, read_ms;
    bool used, failing;
};

struct namespace_cache {
    struct kube *kube;
    VEC(struct entry *) entries;
};

static void entry_free(struct entry *entry)
{
    call_cancel(entry->call);
    free(entry->name);
    free(entry->text);
    free(entry);
}

static void on_namespace(json_t *namespace, const struct error *failure, void *context)
{
    struct entry *entry = context;

    entry->call = NULL;
    if (failure && !entry->failing)
        log_warning("cannot read whether namespace %s evicts idle pods: %s", entry->name, failure->message);
    entry->failing = failure != NULL;
    if (failure)
        return;
    entry->read_ms = entry->asked_ms;
    replace_string(&entry->text, idle_annotation(namespace));
}

static struct entry *entry_of(struct namespace_cache *cache, const char *name)
{
    VEC_FOREACH(entry, &cache->entries)
        if (streq((*entry)->name, name))
            return *entry;
    return *VEC_PUSH(&cache->entries, NEW(struct entry, .name = xstrdup(name)));
}

struct namespace_value namespace_idle_annotation(struct namespace_cache *cache, const char *name,
                                                 int64_t age_ms)
{
    struct entry *entry = entry_of(cache, name);

    entry->used = true;
    if (!entry->call && (!entry->asked_ms || now_ms() - entry->asked_ms >= age_ms)) {
        CLEANUP_FREE char *path = kube_path("/api/v1/namespaces/%s", name);

        entry->asked_ms = now_ms();
        entry->call = call_start(
            cache->kube,
            &(struct call_options){.verb = KUBE_GET, .path = path, .done = on_namespace, .context = entry});
    }
    return (struct namespace_value){entry->text, entry->read_ms};
}

void namespace_cache_trim(struct namespace_cache *cache)
{
    for (size_t i = cache->entries.count; i-- > 0;)
        if (!TAKE(cache->entries.items[i]->used)) {
            entry_free(cache->entries.items[i]);
            VEC_REMOVE(&cache->entries, &cache->entries.items[i]);
        }
}

struct namespace_cache *namespace_cache_new(struct kube *kube)
{
    return NEW(struct namespace_cache, .kube = kube);
}

void namespace_cache_free(struct namespace_cache *cache)
{
    if (!cache)
        return;
    VEC_FOREACH(entry, &cache->entries)
        entry_free(*entry);
    VEC_FREE(&cache->entries);
    free(cache);
}
