#include "node/metrics/usage_page.h"

#include "node/metrics/pod_usage.h"
#include "view/top.h"

static json_t *figure(int value)
{
    return value == UTILIZATION_UNKNOWN ? json_null() : json_integer(value);
}

static json_t *pod_entry(const struct pod_usage *usage)
{
    return json_build("{s:o?, s:o?, s:I, s:f, s:f, s:o, s:o}", "namespace", json_from_text(usage->namespace),
                      "name", json_from_text(usage->name), "grantedMiB", (json_int_t)usage->granted_mib,
                      "ownMiB", usage->own_mib, "cards", usage->cards, "usedMiB", figure(usage->used_mib),
                      "percent", figure(usage->percent));
}

static void add_devices(json_t *devices, const struct card_reading *reading)
{
    CLEANUP(card_usage_clear) struct card_usage all = card_usage_of(reading);
    json_auto_t *by_slice = json_object();

    VEC_FOREACH(usage, &all.pods) {
        CLEANUP_FREE char *key = xasprintf("%d", usage->slice_id);
        json_t *device = json_object_get(by_slice, key);

        if (!device) {
            int percent = reading->utilization ? utilization_percent(reading->utilization, usage->slice_id)
                                               : UTILIZATION_UNKNOWN;

            device = json_build("{s:f, s:o, s:[]}", "cards",
                                place_cards(&reading->state->record.card, &usage->piece->place), "percent",
                                figure(percent), "pods");
            json_array_append_new(devices, device);
            json_object_set(by_slice, key, device);
        }
        json_array_append_new(json_at(device, "pods"), pod_entry(usage));
    }
}

char *usage_page(const struct reading *reading)
{
    json_auto_t *page = json_build("{s:i, s:[], s:[]}", "version", USAGE_PAGE_VERSION, "cards", "devices");

    VEC_FOREACH(card, &reading->cards) {
        const struct utilization *measured = card->utilization;

        json_array_append_new(
            json_at(page, "cards"),
            json_build("{s:o, s:o}", "usedMiB", figure(measured ? measured->used_mib : UTILIZATION_UNKNOWN),
                       "percent", figure(measured ? measured->percent : UTILIZATION_UNKNOWN)));
        add_devices(json_at(page, "devices"), card);
    }
    return json_print(page);
}
