#include "node/metrics/pod_metrics.h"

#include "base/file.h"
#include "base/quantity.h"

#include <sys/param.h>

#define CGROUPS_LIMIT 65536

/* All that one pod has of one card or slice. It borrows its strings. */
struct pod_usage {
    const char *uid, *namespace, *name;
    const struct piece *piece; /* the first */
    int slice_id;
    VEC(const char *) offers;
    uint64_t granted_mib;
    int used_mib, percent;
};

typedef VEC(struct pod_usage) pod_usages;

const struct node_pod *node_pod_of_process(const node_pods *pods, unsigned pid)
{
    CLEANUP_FREE char *path = xasprintf("/proc/%u/cgroup", pid);
    CLEANUP(text_clear) struct text cgroups = {0};
    ERROR(gone);

    if (file_read(path, CGROUPS_LIMIT, &cgroups, &gone) < 0 || !cgroups.data)
        return NULL;
    return node_pod_of_cgroups(pods, cgroups.data);
}

static struct pod_usage *find_usage(const pod_usages *all, const char *uid, int slice_id)
{
    VEC_FOREACH(usage, all)
        if (usage->slice_id == slice_id && streq(usage->uid, uid))
            return usage;
    return NULL;
}

/* Several containers of a pod may have the same offer, which then counts once. */
static void add_piece(pod_usages *all, const struct card_state *state, const struct piece *piece,
                      struct pod_usage pod)
{
    const struct place *place = &piece->place;
    const struct slice *slice = card_slice(&state->record.card, place->profile_id, place->start);
    const struct offer *offer = offers_find(&state->offers, piece->offer);

    if (place->sliced && !slice)
        return;
    pod.piece = piece;
    pod.slice_id = place->sliced ? (int)slice->id : -1;

    struct pod_usage *usage = find_usage(all, pod.uid, pod.slice_id);

    if (!usage)
        usage = VEC_PUSH(all, pod);
    VEC_FOREACH(name, &usage->offers)
        if (streq(*name, piece->offer))
            return;
    VEC_PUSH(&usage->offers, piece->offer);
    usage->granted_mib +=
        offer && offer->sharing == SHARING_TIME_SLICING ? offer_part_mib(offer) : piece->cap.memory_mib;
}

static void add_pods_of_piece(pod_usages *all, const struct card_state *state, const struct grant *grant,
                              const struct piece *piece, const node_pods *pods)
{
    bool listed = false;

    VEC_FOREACH(pod, pods)
        if (node_pod_has_claim_of(pod, grant)) {
            add_piece(all, state, piece,
                      (struct pod_usage){.uid = pod->uid, .namespace = pod->namespace, .name = pod->name});
            listed = true;
        }
    VEC_FOREACH(pod, &grant->pods)
        if (!listed)
            add_piece(all, state, piece,
                      (struct pod_usage){.uid = pod->uid, .namespace = grant->namespace, .name = pod->name});
}

/* The usage of the only pod on a card or slice; NULL if there are none or several. */
static struct pod_usage *only_usage(const pod_usages *all, int slice_id)
{
    struct pod_usage *only = NULL;

    VEC_FOREACH(usage, all)
        if (usage->slice_id == slice_id) {
            if (only)
                return NULL;
            only = usage;
        }
    return only;
}

/* Adds each process to its pod's usage. One that cannot be traced to a pod counts for the pod that has its
 * device unshared. Returns the MiB that belong to no pod. */
static int attribute(const pod_usages *all, const struct utilization *utilization, const node_pods *pods)
{
    int unattributed_mib = 0;

    VEC_FOREACH(process, &utilization->processes) {
        const struct node_pod *pod = node_pod_of_process(pods, process->pid);
        struct pod_usage *usage =
            pod ? find_usage(all, pod->uid, process->slice_id) : only_usage(all, process->slice_id);

        if (!usage || (!pod && usage->piece->sharing != SHARING_NONE)) {
            unattributed_mib += MAX(process->used_mib, 0);
            continue;
        }
        usage->percent = MIN(usage->percent + process->percent, 100);
        usage->used_mib = process->used_mib == UTILIZATION_UNKNOWN || usage->used_mib == UTILIZATION_UNKNOWN
                              ? UTILIZATION_UNKNOWN
                              : usage->used_mib + process->used_mib;
    }
    return unattributed_mib;
}

/* NVML attributes the work of all MPS clients to their server, and in MIG mode reports no process's work at
 * all. */
static int own_percent(const pod_usages *all, const struct pod_usage *usage,
                       const struct utilization *utilization)
{
    if (only_usage(all, usage->slice_id))
        return utilization_percent(utilization, usage->slice_id);
    return utilization->tells_work && usage->piece->sharing != SHARING_MPS ? usage->percent
                                                                           : UTILIZATION_UNKNOWN;
}

static void add_samples(struct prometheus_page *page, const char *card_labels, const struct card *card,
                        const pod_usages *all, const struct pod_usage *usage,
                        const struct utilization *utilization)
{
    CLEANUP_FREE char *labels = prometheus_labels(
        card_labels, "pod_namespace", usage->namespace, "pod_name", usage->name, "device",
        place_uuid(card, &usage->piece->place), "isolation", piece_isolation(usage->piece), NULL);

    prometheus_add(page, METRIC_POD_GRANTED, labels, (double)(usage->granted_mib * MIB));
    if (!utilization)
        return;
    if (utilization->tells_processes && usage->used_mib != UTILIZATION_UNKNOWN)
        prometheus_add(page, METRIC_POD_USED, labels, (double)usage->used_mib * MIB);
    if (own_percent(all, usage, utilization) != UTILIZATION_UNKNOWN)
        prometheus_add(page, METRIC_POD_UTILIZATION, labels, own_percent(all, usage, utilization) / 100.0);
    if (utilization_percent(utilization, usage->slice_id) != UTILIZATION_UNKNOWN)
        prometheus_add(page, METRIC_POD_DEVICE_UTILIZATION, labels,
                       utilization_percent(utilization, usage->slice_id) / 100.0);
}

/* A pod that was deleted by force may linger beside a new one of its name, and a series may appear only
 * once. */
static bool has_duplicate_name(const pod_usages *all, const struct pod_usage *usage)
{
    for (const struct pod_usage *later = usage + 1; later < all->items + all->count; later++)
        if (later->slice_id == usage->slice_id && streq(later->name, usage->name) &&
            streq(later->namespace, usage->namespace))
            return true;
    return false;
}

void metrics_add_pods(struct prometheus_page *page, const char *labels, const struct card_state *state,
                      const struct utilization *utilization, const node_pods *pods)
{
    const struct card *card = &state->record.card;
    pod_usages all = {0};

    VEC_FOREACH(grant, &state->node->grants.list)
        VEC_FOREACH(piece, &(*grant)->pieces)
            if (piece->role == ROLE_WORK && streq(piece->card, card->uuid))
                add_pods_of_piece(&all, state, *grant, piece, pods);
    if (utilization && utilization->tells_processes)
        prometheus_add(page, METRIC_CARD_UNATTRIBUTED, labels,
                       (double)attribute(&all, utilization, pods) * MIB);
    VEC_FOREACH(usage, &all) {
        if (!has_duplicate_name(&all, usage))
            add_samples(page, labels, card, &all, usage, utilization);
        VEC_FREE(&usage->offers);
    }
    VEC_FREE(&all);
}
