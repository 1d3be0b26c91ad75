#include "node/metrics/pod_metrics.h"

#include "base/file.h"
#include "base/quantity.h"
#include "core/fit/budget.h"

#include <sys/param.h>

#define CGROUPS_LIMIT 65536

/* All that one pod has of one card or slice. It borrows its strings. */
struct seat {
    const char *uid, *namespace, *name;
    const struct piece *piece; /* the first */
    int slice_id;
    VEC(const char *) offers;
    uint64_t granted_mib;
    int used_mib, percent;
};

typedef VEC(struct seat) seats;

const struct node_pod *node_pod_of_process(const node_pods *pods, unsigned pid)
{
    CLEANUP_FREE char *path = xasprintf("/proc/%u/cgroup", pid);
    CLEANUP(text_clear) struct text cgroups = {0};
    ERROR(gone);

    if (file_read(path, CGROUPS_LIMIT, &cgroups, &gone) < 0 || !cgroups.data)
        return NULL;
    return node_pod_of_cgroups(pods, cgroups.data);
}

static struct seat *find_seat(const seats *all, const char *uid, int slice_id)
{
    VEC_FOREACH(seat, all)
        if (seat->slice_id == slice_id && streq(seat->uid, uid))
            return seat;
    return NULL;
}

/* A pod's containers may have one offer between them. */
static void seat_pod(seats *all, const struct steward *steward, const struct piece *piece, struct seat pod)
{
    const struct place *place = &piece->place;
    const struct slice *slice = card_slice(&steward->record.card, place->profile_id, place->start);
    const struct offer *offer = offers_find(&steward->offers, piece->offer);

    if (place->sliced && !slice)
        return;
    pod.piece = piece;
    pod.slice_id = place->sliced ? (int)slice->id : -1;

    struct seat *seat = find_seat(all, pod.uid, pod.slice_id);

    if (!seat)
        seat = VEC_PUSH(all, pod);
    VEC_FOREACH(name, &seat->offers)
        if (streq(*name, piece->offer))
            return;
    VEC_PUSH(&seat->offers, piece->offer);
    seat->granted_mib +=
        offer && offer->sharing == SHARING_TIME_SLICING ? offer_part_mib(offer) : piece->cap.memory_mib;
}

static void seat_pods(seats *all, const struct steward *steward, const struct grant *grant,
                      const struct piece *piece, const node_pods *pods)
{
    bool listed = false;

    VEC_FOREACH(pod, pods)
        if (node_pod_has_claim_of(pod, grant)) {
            seat_pod(all, steward, piece,
                     (struct seat){.uid = pod->uid, .namespace = pod->namespace, .name = pod->name});
            listed = true;
        }
    VEC_FOREACH(pod, &grant->pods)
        if (!listed)
            seat_pod(all, steward, piece,
                     (struct seat){.uid = pod->uid, .namespace = grant->namespace, .name = pod->name});
}

/* The only seat on a card or slice, or NULL. */
static struct seat *only_seat(const seats *all, int slice_id)
{
    struct seat *only = NULL;

    VEC_FOREACH(seat, all)
        if (seat->slice_id == slice_id) {
            if (only)
                return NULL;
            only = seat;
        }
    return only;
}

/* A process that cannot be traced counts for a pod that has its device unshared. Returns the MiB left over.
 */
static int attribute(const seats *all, const struct utilization *utilization, const node_pods *pods)
{
    int unattributed_mib = 0;

    VEC_FOREACH(process, &utilization->processes) {
        const struct node_pod *pod = node_pod_of_process(pods, process->pid);
        struct seat *seat =
            pod ? find_seat(all, pod->uid, process->slice_id) : only_seat(all, process->slice_id);

        if (!seat || (!pod && seat->piece->sharing != SHARING_NONE)) {
            unattributed_mib += MAX(process->used_mib, 0);
            continue;
        }
        seat->percent = MIN(seat->percent + process->percent, 100);
        seat->used_mib = process->used_mib == UTILIZATION_UNKNOWN || seat->used_mib == UTILIZATION_UNKNOWN
                             ? UTILIZATION_UNKNOWN
                             : seat->used_mib + process->used_mib;
    }
    return unattributed_mib;
}

/* NVML books the work of all MPS clients to their server, and in MIG mode tells of no process's work. */
static int own_percent(const seats *all, const struct seat *seat, const struct utilization *utilization)
{
    if (only_seat(all, seat->slice_id))
        return utilization_percent(utilization, seat->slice_id);
    return utilization->tells_work && seat->piece->sharing != SHARING_MPS ? seat->percent
                                                                          : UTILIZATION_UNKNOWN;
}

static void add_seat(struct prometheus_page *page, const char *card_labels, const struct card *card,
                     const seats *all, const struct seat *seat, const struct utilization *utilization)
{
    CLEANUP_FREE char *labels = prometheus_labels(card_labels, "pod_namespace", seat->namespace, "pod_name",
                                                  seat->name, "device", place_uuid(card, &seat->piece->place),
                                                  "isolation", piece_isolation(seat->piece), NULL);

    prometheus_add(page, METRIC_POD_GRANTED, labels, (double)(seat->granted_mib * MIB));
    if (!utilization)
        return;
    if (utilization->tells_processes && seat->used_mib != UTILIZATION_UNKNOWN)
        prometheus_add(page, METRIC_POD_USED, labels, (double)seat->used_mib * MIB);
    if (own_percent(all, seat, utilization) != UTILIZATION_UNKNOWN)
        prometheus_add(page, METRIC_POD_UTILIZATION, labels, own_percent(all, seat, utilization) / 100.0);
    if (utilization_percent(utilization, seat->slice_id) != UTILIZATION_UNKNOWN)
        prometheus_add(page, METRIC_POD_DEVICE_UTILIZATION, labels,
                       utilization_percent(utilization, seat->slice_id) / 100.0);
}

/* A pod that was deleted by force may linger beside a new one of its name, and a series may appear only once.
 */
static bool has_namesake(const seats *all, const struct seat *seat)
{
    for (const struct seat *later = seat + 1; later < all->items + all->count; later++)
        if (later->slice_id == seat->slice_id && streq(later->name, seat->name) &&
            streq(later->namespace, seat->namespace))
            return true;
    return false;
}

void metrics_add_pods(struct prometheus_page *page, const char *labels, const struct steward *steward,
                      const struct utilization *utilization, const node_pods *pods)
{
    const struct card *card = &steward->record.card;
    seats all = {0};

    VEC_FOREACH(grant, &steward->node->grants)
        VEC_FOREACH(piece, &(*grant)->pieces)
            if (piece->role == ROLE_WORK && streq(piece->card, card->uuid))
                seat_pods(&all, steward, *grant, piece, pods);
    if (utilization && utilization->tells_processes)
        prometheus_add(page, METRIC_CARD_UNATTRIBUTED, labels,
                       (double)attribute(&all, utilization, pods) * MIB);
    VEC_FOREACH(seat, &all) {
        if (!has_namesake(&all, seat))
            add_seat(page, labels, card, &all, seat, utilization);
        VEC_FREE(&seat->offers);
    }
    VEC_FREE(&all);
}
