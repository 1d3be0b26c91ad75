#include "core/ledger/grant.h"

#include "core/api/names.h"
#include "core/fabric/protocol.h"
#include "core/ledger/claim_config.h"
#include "core/offer/exact_share.h"
#include "core/offer/shares.h"

#include <sys/param.h>

static const struct offer *find_offer(const struct catalog *catalog, const char *name,
                                      const struct listing **listing)
{
    VEC_FOREACH(candidate, &catalog->listings) {
        const struct offer *offer = offers_find(candidate->offers, name);

        if (offer) {
            *listing = candidate;
            return offer;
        }
    }
    return NULL;
}

/* Makes up the exact share of that name, with no name of its own. Returns false if no card could have it. */
static bool derive_exact_share(const struct catalog *catalog, const char *name,
                               const struct listing **listing, struct offer *out)
{
    VEC_FOREACH(candidate, &catalog->listings) {
        CLEANUP_FREE char *card = xasprintf("gpu-%u", candidate->card->number);
        struct exact_source source = exact_source_of(candidate->offers);
        uint32_t ppm = exact_share_in_name(card, name);

        if (exact_share_is_usable(&source, ppm)) {
            *listing = candidate;
            *out = exact_share_offer(&source, ppm);
            return true;
        }
    }
    return false;
}

bool piece_use_full_slice(struct piece *piece, const struct card *card)
{
    const struct profile *full = card_full_profile(card);

    if (!full)
        return false;
    piece->place = (struct place){.sliced = true, .profile_id = full->id};
    piece->cap.memory_mib = MIN(piece->cap.memory_mib, full->memory_mib);
    piece->interval = INTERVAL_DEFAULT;
    return true;
}

/* The limits of the MPS daemon, which are those of the largest share. A client can raise the limits in its
 * own environment, but not above these. An exact share may be ordered later, for nearly all of the card. */
static struct cap daemon_cap(const struct offers *offers, const struct offer *share)
{
    struct cap cap = {.memory_mib = exact_source_of(offers).pool_mib};

    VEC_FOREACH(offer, &offers->list)
        if (offer->sharing == SHARING_MPS && offer->profile == share->profile &&
            offer->start == share->start) {
            cap.memory_mib = MAX(cap.memory_mib, offer->memory_mib);
            if (offer->replicas)
                cap.compute_percent = MAX(cap.compute_percent, 100 * offer->shares / offer->replicas);
        }
    return cap;
}

static void fill_piece(struct piece *piece, const struct listing *listing, const struct offer *offer)
{
    piece->card = xstrdup(listing->card->uuid);
    piece->sharing = offer->sharing;
    piece->cap.memory_mib = offer->memory_mib;
    if (offer->sharing == SHARING_MPS) {
        piece->cap.compute_percent = offer->replicas ? 100 * offer->shares / offer->replicas : 0;
        piece->daemon_cap = daemon_cap(listing->offers, offer);
    }

    if (offer->profile)
        piece->place =
            (struct place){.sliced = true, .profile_id = offer->profile->id, .start = offer->start};
    else if (listing->config->through_slice)
        piece_use_full_slice(piece, listing->card);
    else if (offer->sharing == SHARING_TIME_SLICING)
        piece->interval = listing->config->shares.interval;
}

static int check_room(const struct grant *grant, const struct listing *listing, const struct offer *offer,
                      struct error *err)
{
    CLEANUP(fit_card_clear) struct fit_card card = fit_card_of(listing->offers);

    VEC_FOREACH(earlier, &grant->pieces) {
        const struct offer *beside = offers_find(listing->offers, earlier->offer);

        if (beside && earlier->role == ROLE_WORK)
            fit_card_hold(&card, beside, NULL);
    }
    if (offer->unusable)
        return error_code(err, REFUSAL_GONE, "%s is closed: %s", offer->name, offer->closed);
    if (!fit_has_room(&card, offer))
        return error_code(err, REFUSAL_BUSY, "%s overlaps a piece that another claim still holds",
                          offer->name);
    return 0;
}

/* On success the new piece is the grant's last, and `listing` is its card's, or NULL for a role. */
static int add_piece(struct grant *grant, const struct catalog *catalog, const char *request,
                     const char *name, bool admin, const struct listing **listing, struct error *err)
{
    bool has_role = streq(name, DEVICE_MONITOR) || streq(name, DEVICE_MANAGEMENT);
    const struct offer *offer = find_offer(catalog, name, listing);
    struct offer exact;

    /* After the ledger was lost, nothing else may tell of an exact share that a pod runs on. */
    if (!offer && catalog->rebuilding && derive_exact_share(catalog, name, listing, &exact))
        offer = &exact;
    if (has_role && !admin)
        return error_set(err, "the %s device reaches every card\n  ask for it with \"adminAccess: true\"",
                         name);
    if (!has_role && !offer)
        return error_code(err, REFUSAL_GONE, "this node no longer offers %s", name);
    if (!admin && !catalog->rebuilding && check_room(grant, *listing, offer, err) < 0)
        return -1;

    struct piece *piece = VEC_PUSH(
        &grant->pieces, {.request = xstrndup(request, strcspn(request, "/")), .offer = xstrdup(name)});

    if (admin) {
        piece->role = streq(name, DEVICE_MANAGEMENT) ? ROLE_MANAGEMENT : ROLE_MONITOR;
        piece->card = offer ? xstrdup((*listing)->card->uuid) : NULL;
    } else {
        fill_piece(piece, *listing, offer);
    }
    return 0;
}

static uint64_t lower_cap(uint64_t a, uint64_t b)
{
    return a && b ? MIN(a, b) : MAX(a, b);
}

/* A request gives its compute as a percent of the card, but MPS takes a percent of the device that it serves.
 * `profile` is NULL if that device is the card. */
static unsigned percent_of_slice(const struct card *card, const struct profile *profile, unsigned of_card)
{
    if (!profile || !profile->compute_slices)
        return of_card;
    return MIN(100, howmany(of_card * card_full_profile(card)->compute_slices, profile->compute_slices));
}

static int configure(struct grant *grant, struct piece *piece, const struct card *card,
                     const struct claim_config *config, struct error *err)
{
    enum sharing sharing = config->group ? SHARING_MPS : config->sharing;
    bool own_daemon = sharing == SHARING_MPS && piece->sharing == SHARING_NONE;

    if (piece->sharing != SHARING_NONE && sharing != SHARING_NONE && sharing != piece->sharing)
        return error_set(err, "%s is a %s share, and cannot be configured for %s", piece->offer,
                         sharing_name(piece->sharing), sharing_name(sharing));
    if (piece->sharing == SHARING_NONE) {
        piece->sharing = sharing;
        piece->interval = piece->place.sliced ? INTERVAL_DEFAULT : config->interval;
    }
    if (config->group)
        replace_string(&grant->group, config->group);
    if (piece->sharing != SHARING_MPS)
        return 0;

    const struct profile *profile = piece->place.sliced ? card_profile(card, piece->place.profile_id) : NULL;

    /* A share's memory already leaves out the driver's reserve and the MPS server. A card's or slice's does
     * not. */
    if (own_daemon)
        piece->cap.memory_mib = share_source_of(card, profile, piece->cap.memory_mib).mps_mib;
    piece->cap.memory_mib = lower_cap(piece->cap.memory_mib, config->cap.memory_mib);
    piece->cap.compute_percent = (unsigned)lower_cap(piece->cap.compute_percent, config->cap.compute_percent);
    if (own_daemon)
        piece->daemon_cap = piece->cap;
    else
        piece->cap.compute_percent = (unsigned)lower_cap(
            piece->cap.compute_percent, percent_of_slice(card, profile, config->compute_percent));
    return 0;
}

/* Checks the grant's last piece against the others of its request. */
static int check_against_request(const struct grant *grant, bool different_cards, struct error *err)
{
    const struct piece *piece = &grant->pieces.items[grant->pieces.count - 1];

    for (const struct piece *other = grant->pieces.items; other < piece; other++) {
        bool same_card = streq(other->card, piece->card);

        if (!streq(other->request, piece->request))
            continue;
        if (different_cards && same_card)
            return error_code(err, REFUSAL_GONE,
                              "%s and %s are on one card, and the request is for different cards",
                              other->offer, piece->offer);
        if ((other->sharing == SHARING_MPS || piece->sharing == SHARING_MPS) &&
            !(same_card && place_equal(&other->place, &piece->place)))
            return error_set(err,
                             "%s and %s are different devices, and a container under MPS can use only one\n"
                             "  ask for one device, or for several without MPS",
                             other->offer, piece->offer);
    }
    return 0;
}

static int add_result(struct grant *grant, const struct catalog *catalog, json_t *result, json_t *entries,
                      struct error *err)
{
    const char *request = json_string_at(result, "request"), *device = json_string_at(result, "device");
    const struct listing *listing = NULL;
    struct claim_config config;

    if (!request || !device)
        return error_set(err, "its allocation has a result without a request or a device");
    if (add_piece(grant, catalog, request, device, json_true_at(result, "adminAccess"), &listing, err) < 0)
        return -1;

    struct piece *piece = &grant->pieces.items[grant->pieces.count - 1];

    if (piece->role != ROLE_WORK)
        return 0;

    const struct offer *offer = offers_find(listing->offers, device);
    struct claim_config_target target = {.request = request,
                                         .is_slice = offer && offer->profile,
                                         .uuid = place_uuid(listing->card, &piece->place)};

    for (const struct piece *other = grant->pieces.items; other < piece; other++)
        target.position += streq(other->request, piece->request);
    if (claim_config_read(entries, &target, &config, err) < 0 ||
        configure(grant, piece, listing->card, &config, err) < 0)
        return -1;
    return check_against_request(grant, config.different_cards, err);
}

void grant_set_pods(struct grant *grant, json_t *claim)
{
    VEC_FOREACH(pod, &grant->pods) {
        free(pod->name);
        free(pod->uid);
    }
    VEC_FREE(&grant->pods);
    JSON_FOREACH(user, json_at(claim, "status.reservedFor"))
        if (streq(json_string_at(user, "resource"), "pods") && json_string_at(user, "name"))
            VEC_PUSH(&grant->pods, {.name = xstrdup(json_string_at(user, "name")),
                                    .uid = xstrdup(json_string_at(user, "uid"))});
}

int grant_of_claim(json_t *claim, const char *node, const struct catalog *catalog, struct grant *out,
                   struct error *err)
{
    json_t *devices = json_at(claim, "status.allocation.devices");
    CLEANUP(grant_clear)
    struct grant grant = {
        .uid = xstrdup(json_string_at(claim, "metadata.uid")),
        .namespace = xstrdup(json_string_at(claim, "metadata.namespace")),
        .name = xstrdup(json_string_at(claim, "metadata.name")),
    };

    JSON_FOREACH(result, json_at(devices, "results")) {
        const char *pool = json_string_at(result, "pool");
        CLEANUP_FREE char *expected = pool_of_offer(node, json_string_at(result, "device"));

        if (!streq(json_string_at(result, "driver"), DRIVER_NAME))
            continue;
        if (!streq(pool, expected))
            return error_set(err, "it holds a device of the pool \"%s\", not of this node", pool ? pool : "");
        if (add_result(&grant, catalog, result, json_at(devices, "config"), err) < 0)
            return -1;
    }
    if (!grant.pieces.count)
        return error_set(err, "no device of " DRIVER_NAME " is allocated to it");
    grant_set_pods(&grant, claim);
    *out = TAKE(grant);
    return 0;
}

int grant_of_offers(const char *uid, const strings *names, const struct catalog *catalog, struct grant *out,
                    struct error *err)
{
    CLEANUP(grant_clear) struct grant grant = {.uid = xstrdup(uid)};
    const struct listing *listing;

    VEC_FOREACH(name, names)
        if (add_piece(&grant, catalog, "gpu", *name, false, &listing, err) < 0 ||
            check_against_request(&grant, false, err) < 0)
            return -1;
    *out = TAKE(grant);
    return 0;
}
