#include "core/dra/planned_claim.h"

/* CEL for the offer among those of its card that pass the request's filter. */
static char *offer_test(const struct offer *offer)
{
    return xasprintf("a.sharing == \"%s\" && a.?rank.orValue(0) == %u && a.?shares.orValue(0) == %u",
                     sharing_name(offer->sharing), offer->rank, offer->shares);
}

bool offers_look_alike(const struct offer *a, const struct offer *b)
{
    return a->sharing == b->sharing && a->rank == b->rank && a->shares == b->shares &&
           size_equal(&a->fit.up_to, &b->fit.up_to);
}

static json_t *exact_subrequest(const struct planned_piece *piece)
{
    CLEANUP_FREE char *name = cel_string(piece->offer->name), *uuid = cel_string(piece->card_uuid);
    CLEANUP_FREE char *test = xasprintf("a.order == %s && a.uuid == %s", name, uuid);
    json_t *subrequest = claim_subrequest(piece->request->request, NULL, 1, test);

    json_object_set_new(subrequest, "deviceClassName", json_string(EXACT_CLASS_NAME));
    return subrequest;
}

static json_t *standing_subrequest(const planned_pieces *pieces)
{
    const struct fit_request *request = pieces->items->request;
    CLEANUP(text_clear) struct text choices = {0};

    VEC_FOREACH(piece, pieces) {
        CLEANUP_FREE char *uuid = cel_string(piece->card_uuid), *offer = offer_test(piece->offer);

        text_join(&choices, " || ", "(card == %s && %s)", uuid, offer);
    }

    CLEANUP_FREE char *test =
        xasprintf("cel.bind(card, a.?parentUUID.orValue(a.?uuid.orValue(\"\")), %s)", choices.data);
    return claim_subrequest(request->request, &request->filter, (unsigned)pieces->count, test);
}

void claim_prefer(json_t *spec, size_t position, const planned_pieces *pieces)
{
    json_t *request = json_array_get(json_at(spec, "devices.requests"), position);
    json_t *choices = json_ensure(request, "firstAvailable", json_array()),
           *only = json_at(request, "exactly");

    if (only) {
        json_object_set_new(only, "name", json_string("any-0"));
        json_array_append(choices, only);
        json_object_del(request, "exactly");
    }
    json_array_insert_new(choices, 0,
                          pieces->items->offer->exact ? exact_subrequest(pieces->items)
                                                      : standing_subrequest(pieces));
    /* This drops the eighth placement of a size, and a card has at most seven slices. */
    json_array_remove(choices, SUBREQUESTS_MAX);
}

/* Makes the configs or constraints that name a request also name `added`. */
static void extend_references(json_t *entries, const json_t *name, json_t *added)
{
    JSON_FOREACH(entry, entries)
        if (json_equal(json_array_get(json_at(entry, "requests"), 0), name))
            json_array_append(json_at(entry, "requests"), added);
}

/* To refuse a piece, the scheduler first looks through the node's offers again for each piece before it. With
 * this test, a node that is short of room for the pod fails at the first. */
static char *room_test(const struct offer *offer, const planned_pieces *whole_pod)
{
    unsigned total = 0;

    VEC_FOREACH(piece, whole_pod)
        total += offer->resource_name && streq(piece->offer->resource_name, offer->resource_name);
    return xasprintf("a.?piecesWithRoom.orValue(%u) >= %u", total, total);
}

void claim_pin(json_t *spec, size_t position, const planned_pieces *pieces, const planned_pieces *whole_pod)
{
    json_t *list = json_at(spec, "devices.requests");
    json_auto_t *name = json_incref(json_at(json_array_get(list, position), "name"));

    VEC_FOREACH(piece, pieces) {
        CLEANUP_FREE char *offer = offer_test(piece->offer), *room = room_test(piece->offer, whole_pod);
        CLEANUP_FREE char *test = xasprintf("a.index == %u && %s && %s", piece->card_index, offer, room);
        json_t *exactly = claim_subrequest(piece->request->request, &piece->request->filter, 1, test);

        json_object_del(exactly, "name");
        if (piece == pieces->items) {
            json_array_set_new(list, position, json_build("{s:O,s:o}", "name", name, "exactly", exactly));
            continue;
        }

        json_t *added = json_sprintf("%s-piece-%td", json_string_value(name), piece - pieces->items);

        extend_references(json_at(spec, "devices.config"), name, added);
        extend_references(json_at(spec, "devices.constraints"), name, added);
        json_array_append_new(list, json_build("{s:o,s:o}", "name", added, "exactly", exactly));
    }
}

void claim_exclude_models(json_t *spec, const json_t *models)
{
    CLEANUP_FREE char *list = json_print(models); /* JSON's strings are valid in CEL. */
    json_auto_t *selector =
        json_build("{s:{s:o}}", "cel", "expression",
                   json_sprintf("!(device.attributes[\"" DRIVER_NAME "\"].productName in %s)", list));

    JSON_FOREACH(request, json_at(spec, "devices.requests")) {
        json_array_append(json_at(request, "exactly.selectors"), selector);
        JSON_FOREACH(subrequest, json_at(request, "firstAvailable"))
            json_array_append(json_at(subrequest, "selectors"), selector);
    }
}
