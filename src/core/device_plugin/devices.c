#include "core/device_plugin/devices.h"

#include "core/ledger/grant.h"

#define UID_PREFIX "plugin-"

static const char *uuid_of(const struct card *card, const struct offer *offer)
{
    return offer->profile ? place_uuid(card, &(struct place){true, offer->profile->id, offer->start})
                          : card->uuid;
}

kubelet_devices kubelet_devices_of(const struct catalog *catalog)
{
    kubelet_devices list = {0};

    VEC_FOREACH(listing, &catalog->listings) {
        const char *previous = NULL;
        unsigned share = 0;

        VEC_FOREACH(offer, &listing->offers->list) {
            const char *uuid = uuid_of(listing->card, offer);

            if (!uuid || !offer->resource_name || offer->shares > 1)
                continue;
            share = uuid == previous ? share + 1 : 0;
            previous = uuid;
            VEC_PUSH(&list,
                     {offer->sharing == SHARING_NONE ? xstrdup(uuid) : xasprintf("%s::%u", uuid, share),
                      *listing, offer});
        }
    }
    return list;
}

void kubelet_devices_clear(kubelet_devices *list)
{
    VEC_FOREACH(device, list)
        free(device->id);
    VEC_FREE(list);
}

const struct kubelet_device *kubelet_devices_find(const kubelet_devices *list, const char *id)
{
    VEC_FOREACH(device, list)
        if (streq(device->id, id))
            return device;
    return NULL;
}

static strings sorted(const strings *ids)
{
    strings copy = {0};

    VEC_FOREACH(id, ids)
        strings_add_once(&copy, *id);
    strings_sort(&copy);
    return copy;
}

char *plugin_grant_uid(const strings *ids)
{
    CLEANUP(strings_clear) strings in_order = sorted(ids);
    json_auto_t *list = json_from_strings(&in_order), *digest = json_digest(list);

    return xasprintf(UID_PREFIX "%s", json_string_value(digest));
}

static bool holds(const struct grant *grant, const struct kubelet_device *device)
{
    VEC_FOREACH(piece, &grant->pieces)
        if (piece->role == ROLE_WORK && streq(piece->offer, device->offer->name))
            return true;
    return false;
}

bool grant_holds_unknown_to_kubelet(const struct grant *grant, const kubelet_devices *list,
                                    const struct kubelet_device *device)
{
    CLEANUP(strings_clear) strings ids = {0};

    if (!holds(grant, device))
        return false;
    VEC_FOREACH(each, list)
        if (holds(grant, each))
            strings_add(&ids, "%s", each->id);

    CLEANUP_FREE char *uid = plugin_grant_uid(&ids);

    return !streq(uid, grant->uid);
}

static const struct share_config *shares_of(const struct kubelet_device *device)
{
    const struct offer *offer = device->offer;
    const struct card_config *config = device->listing.config;
    const struct slice_config *slice =
        offer->profile ? card_config_slice(config, offer->profile->id, offer->start) : NULL;

    return slice ? &slice->shares : &config->shares;
}

static int check_device(const struct kubelet_device *device, size_t count, struct error *err)
{
    const struct offer *offer = device->offer;

    if (offer->unusable)
        return error_code(err, REFUSAL_GONE, "%s is closed: %s", offer->name, offer->closed);
    if (count == 1 || offer->sharing == SHARING_NONE)
        return 0;
    if (!offer->replicas)
        return error_set(err, "a container can use only one %s, not %zu\n  ask for one of a larger size",
                         offer->resource_name, count);
    if (shares_of(device)->one_at_a_time)
        return error_set(err,
                         "the policy allows a container one %s, not %zu\n"
                         "  ask for 1, or set failRequestsGreaterThanOne to false",
                         offer->resource_name, count);
    return 0;
}

int plugin_grant(const struct catalog *catalog, const strings *ids, bool running, struct grant *out,
                 struct error *err)
{
    CLEANUP(kubelet_devices_clear) kubelet_devices list = kubelet_devices_of(catalog);
    CLEANUP(strings_clear) strings in_order = sorted(ids), names = {0};
    CLEANUP_FREE char *uid = plugin_grant_uid(ids);
    struct catalog unguarded = *catalog;
    bool shares_add_up = false;

    if (!ids->count)
        return error_set(err, "no device was named");
    VEC_FOREACH(id, &in_order) {
        const struct kubelet_device *device = kubelet_devices_find(&list, *id);

        if (!device)
            return error_code(err, REFUSAL_GONE, "this node no longer offers %s", *id);
        if (!running && check_device(device, in_order.count, err) < 0)
            return -1;
        shares_add_up |= device->offer->replicas && !shares_of(device)->one_at_a_time;
        strings_add(&names, "%s", device->offer->name);
    }
    unguarded.rebuilding = true;
    if (grant_of_offers(uid, &names, &unguarded, out, err) < 0)
        return -1;

    /* A container may have every share, so only its own limits can be set, and not the daemon's. */
    if (shares_add_up)
        VEC_FOREACH(piece, &out->pieces)
            piece->daemon_cap = (struct cap){0};
    return 0;
}
