#include "core/admission/peers.h"

#include "core/admission/pod_edit.h"
#include "core/request/peer_annotations.h"
#include "core/request/resource_names.h"

const char *const peer_words[] = {"hami", "kai", "volcano", NULL};

static const char *const keys_by_peer[PEER_COUNT][10] = {
    [PEER_HAMI] = {HAMI_PRIORITY, KEY_USE_GPUTYPE, KEY_NOUSE_GPUTYPE, HAMI_USE_UUID, HAMI_NOUSE_UUID,
                   HAMI_MODE, HAMI_NUMA_BIND, HAMI_NODE_POLICY, KEY_GPU_POLICY},
    [PEER_KAI] = {KAI_FRACTION, KAI_MEMORY, KAI_DEVICES, KAI_CONTAINER, KAI_MPS},
    [PEER_VOLCANO] = {VOLCANO_MODE},
};

const char *volcano_name(const struct peer_settings *settings, enum volcano_limit limit)
{
    static const char *const usual[] = {"volcano.sh/vgpu-number", "volcano.sh/vgpu-memory",
                                        "volcano.sh/vgpu-memory-percentage", "volcano.sh/vgpu-cores"};

    return settings->volcano_names[limit] ? settings->volcano_names[limit] : usual[limit];
}

strings peer_keys(enum peer peer, const struct peer_settings *settings)
{
    strings keys = {0};

    for (const char *const *key = keys_by_peer[peer]; *key; key++)
        strings_add(&keys, "%s", *key);
    for (enum volcano_limit limit = 0; peer == PEER_VOLCANO && limit < VOLCANO_LIMIT_COUNT; limit++)
        strings_add(&keys, "%s", volcano_name(settings, limit));
    return keys;
}

void add_hami_limits(strings *names)
{
    static const char *const limits[] = {RESOURCE_GPU, RESOURCE_GPUMEM, RESOURCE_GPUMEM_PERCENTAGE,
                                         RESOURCE_GPUCORES};

    for (size_t i = 0; i < COUNT_OF(limits); i++)
        strings_add_once(names, limits[i]);
}

bool leave_add(strings *leave, const char *name, const struct peer_settings *settings)
{
    bool known = resource_name_is_valid(name);

    for (enum peer peer = 0; peer < PEER_COUNT; peer++) {
        CLEANUP(strings_clear) strings keys = peer_keys(peer, settings);

        known |= strings_contain(&keys, name);
        if (!streq(name, peer_words[peer]))
            continue;
        VEC_FOREACH(key, &keys)
            strings_add_once(leave, *key);
        if (peer == PEER_HAMI)
            add_hami_limits(leave);
        return true;
    }
    if (known)
        strings_add_once(leave, name);
    return known;
}

bool pod_has_limit(const json_t *pod, const char *name)
{
    json_auto_t *containers = pod_containers(pod);

    JSON_FOREACH(container, containers)
        if (json_object_get(json_at(container, "resources.limits"), name))
            return true;
    return false;
}

bool peer_is_left(enum peer peer, const json_t *pod, const strings *leave,
                  const struct peer_settings *settings)
{
    if (!leave->count)
        return false;

    CLEANUP(strings_clear) strings keys = peer_keys(peer, settings);

    VEC_FOREACH(key, &keys)
        if (strings_contain(leave, *key) &&
            (json_object_get(json_at(pod, "metadata.annotations"), *key) || pod_has_limit(pod, *key)))
            return true;
    return false;
}

const char *pod_other_scheduler(const json_t *pod)
{
    const char *name = json_string_at(pod, "spec.schedulerName");

    return name && *name && !streq(name, DEFAULT_SCHEDULER) ? name : NULL;
}

void pod_replace_scheduler(json_t *pod, const struct peer_settings *settings, strings *warnings)
{
    const char *name = pod_other_scheduler(pod);

    if (!name || !strings_contain(&settings->replaced_schedulers, name))
        return;
    strings_add(warnings, "the default scheduler takes the place of \"%s\", and has no queues or gangs",
                name);
    json_object_set_new(json_at(pod, "spec"), "schedulerName", json_string(DEFAULT_SCHEDULER));
}
