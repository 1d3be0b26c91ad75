#include "core/cluster/trial.h"

#include "core/cluster/room.h"

/* As many as a request has subrequests. */
#define RANKS 8
#define ANY_RANK RANKS

struct trial {
    const struct ask *ask;
    const struct supposition *supposition;
    VEC(struct taken) cards; /* those that the ask allows */
};

static void trial_clear(struct trial *trial)
{
    VEC_CLEAR(&trial->cards, taken_clear);
}

static struct trial trial_start(const struct snapshot *snapshot, const struct cluster_node *host,
                                const struct ask *ask, const struct supposition *supposition)
{
    struct trial trial = {.ask = ask, .supposition = supposition};

    VEC_FOREACH(card, &host->cards) {
        if (ask_rules_out(ask, card))
            continue;

        struct taken *taken = VEC_PUSH(&trial.cards, taken_none(card->shape));

        VEC_FOREACH(holding, &card->holdings)
            if (!supposition->all_free &&
                !(supposition->released && supposition->released[holding->holder - snapshot->holders.items]))
                taken_add(taken, holding->offer);
    }
    return trial;
}

static bool is_available(const struct trial *trial, const struct taken *card, const struct want *want,
                         const struct listed *offer)
{
    return (!offer->closed || trial->supposition->all_open) && want_selects(trial->ask, want, offer) &&
           taken_allows(card, offer);
}

/* One piece from each card that has one of that rank. */
static unsigned across_cards(struct trial *trial, const struct want *want, unsigned rank, bool take)
{
    unsigned found = 0;

    VEC_FOREACH(card, &trial->cards)
        VEC_FOREACH(offer, &card->shape->offers)
            if (found < want->request->count && (rank == ANY_RANK || offer->rank == rank) &&
                is_available(trial, card, want, offer)) {
                if (take)
                    taken_add(card, offer);
                found++;
                break;
            }
    return found;
}

static unsigned take_sized(struct trial *trial, const struct want *want)
{
    unsigned best = 0;

    if (want->request->count == 1 || trial->supposition->any_placement)
        return across_cards(trial, want, ANY_RANK, true);
    for (unsigned rank = 1; rank < RANKS; rank++)
        if (across_cards(trial, want, rank, false) > across_cards(trial, want, best, false))
            best = rank;
    return across_cards(trial, want, best, true);
}

/* A count is so many cards or slices, or one offer that is so many equal shares. */
static unsigned take_counted(struct trial *trial, const struct want *want)
{
    unsigned count = want->request->count, found = 0;

    VEC_FOREACH(card, &trial->cards)
        VEC_FOREACH(offer, &card->shape->offers)
            if (found < count && is_available(trial, card, want, offer)) {
                taken_add(card, offer);
                found = offer->sharing == SHARING_NONE ? found + 1 : count;
            }
    return found;
}

static unsigned take(struct trial *trial, const struct want *want)
{
    return size_is_set(&want->request->size) ? take_sized(trial, want) : take_counted(trial, want);
}

static bool take_all(struct trial *trial)
{
    VEC_FOREACH(want, &trial->ask->wants)
        if (take(trial, want) < want->request->count)
            return false;
    return true;
}

bool trial_fits(const struct snapshot *snapshot, const struct cluster_node *host, const struct ask *ask,
                const struct supposition *supposition)
{
    CLEANUP(trial_clear) struct trial trial = trial_start(snapshot, host, ask, supposition);

    return take_all(&trial);
}

bool trial_place(struct cluster_node *host, const struct ask *ask)
{
    const struct supposition as_is = {0};
    CLEANUP(trial_clear) struct trial trial = trial_start(NULL, host, ask, &as_is);
    const struct taken *taken = trial.cards.items;

    if (!take_all(&trial))
        return false;
    VEC_FOREACH(card, &host->cards) {
        if (ask_rules_out(ask, card))
            continue;
        VEC_FREE(&card->holdings);
        VEC_FOREACH(offer, &card->shape->offers)
            if (taken->offers[offer - card->shape->offers.items])
                VEC_PUSH(&card->holdings, {.offer = offer});
        taken++;
    }
    return true;
}

unsigned trial_most(const struct cluster_node *host, const struct ask *ask, const struct want *want)
{
    const struct supposition idle = {.all_open = true, .all_free = true};
    CLEANUP(trial_clear) struct trial trial = trial_start(NULL, host, ask, &idle);

    return take(&trial, want);
}

static int compare_crowds(const void *a, const void *b)
{
    const struct cluster_card *left = *(const struct cluster_card *const *)a,
                              *right = *(const struct cluster_card *const *)b;

    return left->holdings.count != right->holdings.count
               ? COMPARE(right->holdings.count, left->holdings.count)
               : COMPARE(right->index, left->index);
}

/* Each of the node's holders once, those of the most crowded cards first. It marks them as released. */
static holders release_all(const struct snapshot *snapshot, const struct cluster_node *host, bool *released)
{
    VEC(const struct cluster_card *) cards = {0};
    holders all = {0};

    VEC_FOREACH(card, &host->cards)
        VEC_PUSH(&cards, card);
    VEC_SORT(&cards, compare_crowds);
    VEC_FOREACH(card, &cards)
        VEC_FOREACH(holding, &(*card)->holdings) {
            bool *mark = &released[holding->holder - snapshot->holders.items];

            if (!*mark)
                VEC_PUSH(&all, holding->holder);
            *mark = true;
        }
    VEC_FREE(&cards);
    return all;
}

/* If one holder's end is enough, that is the answer. Else all let go, and each comes back that leaves room.
 */
holders trial_obstacles(const struct snapshot *snapshot, const struct cluster_node *host,
                        const struct ask *ask)
{
    CLEANUP_FREE bool *alone = xcalloc(snapshot->holders.count + 1, sizeof(bool));
    CLEANUP_FREE bool *released = xcalloc(snapshot->holders.count + 1, sizeof(bool));
    holders all = release_all(snapshot, host, released), obstacles = {0};

    for (size_t i = all.count; i-- > 0 && !obstacles.count;) {
        alone[all.items[i] - snapshot->holders.items] = true;
        if (trial_fits(snapshot, host, ask, &(struct supposition){.released = alone}))
            VEC_PUSH(&obstacles, all.items[i]);
        alone[all.items[i] - snapshot->holders.items] = false;
    }
    if (obstacles.count)
        VEC_FREE(&all);
    VEC_FOREACH(holder, &all) {
        released[*holder - snapshot->holders.items] = false;
        if (trial_fits(snapshot, host, ask, &(struct supposition){.released = released}))
            continue;
        released[*holder - snapshot->holders.items] = true;
        VEC_PUSH(&obstacles, *holder);
    }
    VEC_FREE(&all);
    return obstacles;
}
