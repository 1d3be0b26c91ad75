#include "node/dra/pacer.h"

#include <sys/param.h>

/* A burst has paused when nothing has changed for this long. The longer it has been, the longer the wait. */
#define QUIET_MIN_MS 3000
#define QUIET_PER_CHANGE_MS 500
#define QUIET_MAX_MS 10000
#define DEFER_MAX_MS 60000

/* A node is emptying from the third departure in a row, with no arrival or pause between them. */
#define EMPTYING_DEPARTURES 3
#define EMPTYING_PAUSE_MS 2000
#define EMPTYING_MAX_MS 10000

/* The first new UUID of a burst is written at once. Later ones wait for a short pause, and after the second
 * write also for some time since the last. */
#define UUID_PAUSE_MS 1500
#define UUID_SPACING_MS 10000

void pacer_clear(struct pacer *pacer)
{
    json_decref(pacer->room_holds);
    json_decref(pacer->held);
    json_decref(pacer->uuids);
    json_decref(pacer->published_uuids);
}

static void assign(json_t **set, json_t *value)
{
    json_incref(value);
    json_decref(*set);
    *set = value;
}

static bool is_subset(json_t *part, const json_t *whole)
{
    const char *key;
    json_t *value;

    json_object_foreach(part, key, value)
        if (!json_object_get(whole, key))
            return false;
    return true;
}

static void count_departures(struct pacer *pacer, json_t *held, int64_t now_ms)
{
    if (!is_subset(held, pacer->held)) {
        pacer->departures = 0;
    } else if (!json_equal(held, pacer->held)) {
        pacer->departures = now_ms - pacer->departed_ms < EMPTYING_PAUSE_MS ? pacer->departures + 1 : 1;
        pacer->departed_ms = now_ms;
    }
}

static void observe(struct pacer *pacer, const struct catalog *catalog, int64_t now_ms)
{
    json_auto_t *held = json_object(), *uuids = json_object();

    VEC_FOREACH(listing, &catalog->listings) {
        VEC_FOREACH(offer, &listing->offers->list)
            if (offer->held)
                json_object_set_new(held, offer->name, json_true());
        VEC_FOREACH(slice, &listing->card->slices)
            json_object_set_new(uuids, slice_uuid(listing->card, slice), json_true());
    }
    if (!pacer->held) {
        assign(&pacer->room_holds, held);
    } else if (!json_equal(held, pacer->held) || !json_equal(uuids, pacer->uuids)) {
        if (now_ms - pacer->changed_ms >= QUIET_MAX_MS)
            pacer->changes = pacer->uuid_writes = 0;
        pacer->changes++;
        pacer->changed_ms = now_ms;
        count_departures(pacer, held, now_ms);
    }
    assign(&pacer->held, held);
    assign(&pacer->uuids, uuids);
}

static int64_t when_emptying_ends(const struct pacer *pacer)
{
    return MIN(pacer->departed_ms + EMPTYING_PAUSE_MS, pacer->emptying_since_ms + EMPTYING_MAX_MS);
}

/* A rise rewrites every ResourceSlice, so it makes the room exact at no cost. While pods only replace one
 * another, each rise gives about the same room as the last. */
static void update_room(struct pacer *pacer, int64_t now_ms)
{
    if (pacer->emptying_since_ms && (!pacer->departures || now_ms >= when_emptying_ends(pacer))) {
        pacer->emptying_since_ms = 0;
        pacer->departures = 0;
        assign(&pacer->room_holds, pacer->held);
    }
    if (is_subset(pacer->room_holds, pacer->held))
        return;
    if (pacer->departures < EMPTYING_DEPARTURES) {
        assign(&pacer->room_holds, pacer->held);
        return;
    }

    json_auto_t *none = json_object();

    assign(&pacer->room_holds, none);
    pacer->emptying_since_ms = now_ms;
}

static int64_t when_uuids_are_due(const struct pacer *pacer)
{
    if (!pacer->uuid_writes)
        return 0;
    return MAX(pacer->changed_ms + UUID_PAUSE_MS,
               pacer->uuid_writes > 1 ? pacer->uuids_written_ms + UUID_SPACING_MS : 0);
}

struct pace pacer_plan(struct pacer *pacer, struct catalog *catalog, int64_t now_ms)
{
    struct pace pace = {0};

    observe(pacer, catalog, now_ms);
    update_room(pacer, now_ms);
    if (json_equal(pacer->room_holds, pacer->held) && json_equal(pacer->published_uuids, pacer->uuids))
        pacer->deferred_since_ms = 0;
    else if (!pacer->deferred_since_ms)
        pacer->deferred_since_ms = now_ms;

    int64_t quiet_ms = MIN(QUIET_MIN_MS + (int64_t)pacer->changes * QUIET_PER_CHANGE_MS, QUIET_MAX_MS);
    int64_t all_due_ms = MIN(pacer->changed_ms + quiet_ms, pacer->deferred_since_ms + DEFER_MAX_MS);
    int64_t uuids_due_ms = when_uuids_are_due(pacer);
    bool new_uuids = !is_subset(pacer->uuids, pacer->published_uuids);

    if (!pacer->deferred_since_ms || now_ms >= all_due_ms) {
        assign(&pacer->room_holds, pacer->held);
        pacer->deferred_since_ms = 0;
        pace.uuids_due = !json_equal(pacer->published_uuids, pacer->uuids);
    } else if (new_uuids && now_ms >= uuids_due_ms) {
        pacer->uuid_writes++;
        pacer->uuids_written_ms = now_ms;
        pace = (struct pace){.uuids_due = true, .again_in_ms = all_due_ms - now_ms};
    } else {
        pace.again_in_ms = (new_uuids ? MIN(uuids_due_ms, all_due_ms) : all_due_ms) - now_ms;
    }
    if (json_equal(pacer->room_holds, pacer->held))
        pacer->emptying_since_ms = 0;
    if (pacer->emptying_since_ms)
        pace.again_in_ms = MIN(pace.again_in_ms, when_emptying_ends(pacer) - now_ms);
    catalog->room_holds = pacer->room_holds;
    return pace;
}

void pacer_note_write(struct pacer *pacer)
{
    assign(&pacer->published_uuids, pacer->uuids);
}
