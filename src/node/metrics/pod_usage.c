#include "node/metrics/pod_usage.h"

#include "gpu/cgroup.h"

#include <sys/param.h>

const struct node_pod *node_pod_of_process(const node_pods *pods, unsigned pid)
{
    CLEANUP_FREE char *cgroups = cgroups_of_process(pid);

    return cgroups ? node_pod_of_cgroups(pods, cgroups) : NULL;
}

double place_cards(const struct card *card, const struct place *place)
{
    const struct profile *profile = place->sliced ? card_profile(card, place->profile_id) : NULL;
    const struct profile *full = card_full_profile(card);

    return profile && full && full->size ? (double)profile->size / full->size : 1;
}

/* `offer` is NULL if it has been withdrawn, which leaves only the piece's memory to go by. */
static double piece_cards(const struct card *card, const struct piece *piece, const struct offer *offer)
{
    if (!offer && piece->sharing == SHARING_MPS && card->memory_mib)
        return (double)piece->cap.memory_mib / (double)card->memory_mib;
    if (!offer || offer->sharing == SHARING_NONE)
        return place_cards(card, &piece->place);
    if (offer->replicas)
        return place_cards(card, &piece->place) * offer->shares / offer->replicas;
    return (double)offer->fit.up_to.of[MEASURE_FRACTION] / WHOLE_PPM;
}

static struct pod_usage *find_usage(const struct card_usage *all, const char *uid, int slice_id)
{
    VEC_FOREACH(usage, &all->pods)
        if (usage->slice_id == slice_id && streq(usage->uid, uid))
            return usage;
    return NULL;
}

static void add_to_containers(struct pod_usage *usage, const piece_user_refs *users, double cards)
{
    double weights = 0;

    VEC_FOREACH(user, users)
        weights += (double)(*user)->weight;
    VEC_FOREACH(user, users)
        VEC_PUSH(&usage->containers, {(*user)->container, cards * (double)(*user)->weight / weights});
    if (!users->count)
        VEC_PUSH(&usage->containers, {NULL, cards});
}

/* Several containers of a pod may have the same offer, which then counts once. `holders` is the number of
 * pods that have the piece. */
static void add_piece(struct card_usage *all, const struct card_reading *reading, const struct grant *grant,
                      struct pod_usage pod, size_t holders)
{
    const struct piece *piece = pod.piece;
    const struct card *card = &reading->state->record.card;
    const struct slice *slice = card_slice(card, piece->place.profile_id, piece->place.start);
    const struct offer *offer = offers_find(&reading->state->offers, piece->offer);

    if (piece->place.sliced && !slice)
        return;
    pod.slice_id = piece->place.sliced ? (int)slice->id : -1;

    struct pod_usage *usage = find_usage(all, pod.uid, pod.slice_id);

    if (!usage)
        usage = VEC_PUSH(&all->pods, pod);
    VEC_FOREACH(name, &usage->offers)
        if (streq(*name, piece->offer))
            return;

    uint64_t mib =
        offer && offer->sharing == SHARING_TIME_SLICING ? offer_part_mib(offer) : piece->cap.memory_mib;
    double cards = piece_cards(card, piece, offer) / (double)holders;
    piece_user_refs users =
        piece_users_find(reading->users, pod.name, grant, piece, offer ? offer->resource_name : NULL);

    VEC_PUSH(&usage->offers, piece->offer);
    usage->granted_mib += mib;
    usage->own_mib += (double)mib / (double)holders;
    usage->cards += cards;
    add_to_containers(usage, &users, cards);
    VEC_FREE(&users);
}

static void add_pods_of_piece(struct card_usage *all, const struct card_reading *reading,
                              const struct grant *grant, const struct piece *piece)
{
    VEC(struct pod_usage) holders = {0};

    VEC_FOREACH(pod, reading->pods)
        if (node_pod_has_claim_of(pod, grant))
            VEC_PUSH(&holders, {pod->uid, pod->namespace, pod->name, .piece = piece});
    if (!holders.count)
        VEC_FOREACH(pod, &grant->pods)
            VEC_PUSH(&holders, {pod->uid, grant->namespace, pod->name, .piece = piece});
    VEC_FOREACH(holder, &holders)
        add_piece(all, reading, grant, *holder, holders.count);
    VEC_FREE(&holders);
}

/* The usage of the only pod on a card or slice; NULL if there are none or several. */
static struct pod_usage *only_usage(const struct card_usage *all, int slice_id)
{
    struct pod_usage *only = NULL;

    VEC_FOREACH(usage, &all->pods)
        if (usage->slice_id == slice_id) {
            if (only)
                return NULL;
            only = usage;
        }
    return only;
}

static void add_process(struct pod_usage *usage, const struct process_utilization *process)
{
    usage->processes++;
    usage->percent = MIN(usage->percent + process->percent, 100);
    usage->used_mib = process->used_mib == UTILIZATION_UNKNOWN || usage->used_mib == UTILIZATION_UNKNOWN
                          ? UTILIZATION_UNKNOWN
                          : usage->used_mib + process->used_mib;
}

/* Adds each process to its pod's usage. One that cannot be traced to a pod counts for the pod that has its
 * device unshared. On a shared device it may be anyone's, so a pod there with no process is not known to use
 * nothing. Nor is any such pod if NVML refuses one of its lists of processes. */
static void attribute(struct card_usage *all, const struct card_reading *reading)
{
    VEC(int) doubted = {0}; /* slice IDs */

    VEC_FOREACH(process, &reading->utilization->processes) {
        CLEANUP_FREE char *cgroups = cgroups_of_process(process->pid);
        const struct node_pod *pod = cgroups ? node_pod_of_cgroups(reading->pods, cgroups) : NULL;
        struct pod_usage *usage =
            pod ? find_usage(all, pod->uid, process->slice_id) : only_usage(all, process->slice_id);

        if (usage && (pod || usage->piece->sharing == SHARING_NONE)) {
            add_process(usage, process);
            continue;
        }
        all->unattributed_mib += MAX(process->used_mib, 0);
        if (!cgroups || !reading->pods->count)
            VEC_PUSH(&doubted, process->slice_id);
    }
    VEC_FOREACH(slice_id, &doubted)
        VEC_FOREACH(usage, &all->pods)
            if (usage->slice_id == *slice_id && !usage->processes)
                usage->used_mib = usage->percent = UTILIZATION_UNKNOWN;
    VEC_FREE(&doubted);
    VEC_FOREACH(usage, &all->pods)
        if (reading->utilization->hides_processes && !usage->processes)
            usage->used_mib = usage->percent = UTILIZATION_UNKNOWN;
}

/* NVML attributes the work of all MPS clients to their server, and in MIG mode reports no process's work at
 * all. */
static int own_percent(const struct card_usage *all, const struct pod_usage *usage,
                       const struct utilization *utilization)
{
    if (!utilization)
        return UTILIZATION_UNKNOWN;
    if (only_usage(all, usage->slice_id))
        return utilization_percent(utilization, usage->slice_id);
    return utilization->tells_processes && utilization->tells_work && usage->piece->sharing != SHARING_MPS
               ? usage->percent
               : UTILIZATION_UNKNOWN;
}

static void pod_usage_clear(struct pod_usage *usage)
{
    VEC_FREE(&usage->offers);
    VEC_FREE(&usage->containers);
}

/* A pod that was deleted by force may linger beside a new one of its name, and a series may appear only
 * once. */
static bool has_duplicate_name(const struct card_usage *all, const struct pod_usage *usage)
{
    for (const struct pod_usage *later = usage + 1; later < all->pods.items + all->pods.count; later++)
        if (later->slice_id == usage->slice_id && streq(later->name, usage->name) &&
            streq(later->namespace, usage->namespace))
            return true;
    return false;
}

struct card_usage card_usage_of(const struct card_reading *reading)
{
    const struct card_state *state = reading->state;
    bool tells_processes = reading->utilization && reading->utilization->tells_processes;
    struct card_usage all = {.unattributed_mib = tells_processes ? 0 : UTILIZATION_UNKNOWN};

    VEC_FOREACH(grant, &state->node->grants.list)
        VEC_FOREACH(piece, &(*grant)->pieces)
            if (piece->role == ROLE_WORK && streq(piece->card, state->record.card.uuid))
                add_pods_of_piece(&all, reading, *grant, piece);
    if (tells_processes)
        attribute(&all, reading);
    VEC_FOREACH(usage, &all.pods) {
        usage->percent = own_percent(&all, usage, reading->utilization);
        if (!tells_processes)
            usage->used_mib = UTILIZATION_UNKNOWN;
    }
    for (size_t i = all.pods.count; i-- > 0;)
        if (has_duplicate_name(&all, &all.pods.items[i])) {
            pod_usage_clear(&all.pods.items[i]);
            VEC_REMOVE(&all.pods, &all.pods.items[i]);
        }
    return all;
}

void card_usage_clear(struct card_usage *usage)
{
    VEC_CLEAR(&usage->pods, pod_usage_clear);
}
