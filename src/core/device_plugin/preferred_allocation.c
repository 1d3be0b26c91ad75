/* Which devices of a name the kubelet should give a container. */
#include "core/device_plugin/devices.h"

#include <sys/param.h>

/* The devices of one card or slice, which are as good as each other. */
struct source {
    const struct kubelet_device *first;
    VEC(const char *) ids; /* the required ones first */
    size_t required, taken;
};

typedef VEC(struct source) sources;

/* Greater is better. The fields are compared in this order. */
struct score {
    long fewer_sources; /* minus the number of sources taken from */
    long closeness;
    long leaves;
};

static long closeness(const struct source *a, const struct source *b)
{
    const struct card *left = a->first->listing.card, *right = b->first->listing.card;

    if (left == right)
        return 4;
    if (left->pcie_root && streq(left->pcie_root, right->pcie_root))
        return 2;
    return left->numa_node >= 0 && left->numa_node == right->numa_node;
}

static long closeness_to_taken(const sources *all, const struct source *source)
{
    long sum = 0;

    VEC_FOREACH(other, all)
        if (other->taken && other != source)
            sum += closeness(source, other);
    return sum;
}

static size_t left_of(const struct source *source)
{
    return source->ids.count - source->taken;
}

static struct source *next_source(const sources *all)
{
    struct source *best = NULL;
    long best_closeness = 0;

    VEC_FOREACH(source, all) {
        if (!left_of(source))
            continue;
        if (source->taken)
            return source;

        long its = closeness_to_taken(all, source);

        if (!best || its > best_closeness || (its == best_closeness && left_of(source) > left_of(best))) {
            best = source;
            best_closeness = its;
        }
    }
    return best;
}

/* Takes the required devices, then those of `seed`, and then the closest. */
static struct score grow(const sources *all, struct source *seed, size_t count)
{
    struct score score = {0};

    VEC_FOREACH(source, all) {
        source->taken = source->required;
        count -= MIN(count, source->required);
    }
    for (struct source *source = seed; source && count; source = next_source(all)) {
        size_t more = MIN(count, left_of(source));

        source->taken += more;
        count -= more;
    }

    VEC_FOREACH(source, all) {
        bool shared = source->first->offer->sharing != SHARING_NONE;

        if (source->taken) {
            score.fewer_sources--;
            score.closeness += closeness_to_taken(all, source);
            score.leaves += (long)left_of(source);
        } else if (!shared) {
            score.leaves -= closeness_to_taken(all, source);
        }
    }
    return score;
}

static bool is_better(const struct score *a, const struct score *b)
{
    if (a->fewer_sources != b->fewer_sources)
        return a->fewer_sources > b->fewer_sources;
    return a->closeness != b->closeness ? a->closeness > b->closeness : a->leaves > b->leaves;
}

static struct source *source_of(sources *all, const struct kubelet_device *device)
{
    VEC_FOREACH(source, all)
        if (source->first->listing.card == device->listing.card &&
            source->first->offer->profile == device->offer->profile &&
            source->first->offer->start == device->offer->start)
            return source;
    return VEC_PUSH(all, {.first = device});
}

static sources sources_of(const kubelet_devices *list, const strings *available, const strings *required)
{
    json_auto_t *is_available = json_object(); /* there may be thousands */
    sources all = {0};

    VEC_FOREACH(id, available)
        json_object_set_new(is_available, *id, json_true());
    VEC_FOREACH(device, list)
        if (strings_contain(required, device->id)) {
            struct source *source = source_of(&all, device);

            VEC_PUSH(&source->ids, device->id);
            source->required++;
        }
    VEC_FOREACH(device, list)
        if (json_object_get(is_available, device->id) && !strings_contain(required, device->id))
            VEC_PUSH(&source_of(&all, device)->ids, device->id);
    return all;
}

void kubelet_devices_prefer(const kubelet_devices *list, const strings *available, const strings *required,
                            size_t count, strings *out)
{
    sources all = sources_of(list, available, required);
    struct source *best = NULL;
    struct score best_score = {0};

    VEC_FOREACH(seed, &all) {
        struct score score = grow(&all, seed, count);

        if (!best || is_better(&score, &best_score)) {
            best = seed;
            best_score = score;
        }
    }
    grow(&all, best, count);
    VEC_FOREACH(source, &all) {
        for (size_t i = 0; i < source->taken; i++)
            strings_add(out, "%s", source->ids.items[i]);
        VEC_FREE(&source->ids);
    }
    VEC_FREE(&all);
}
