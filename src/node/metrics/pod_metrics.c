#include "node/metrics/pod_metrics.h"

#include "base/quantity.h"

static void add_pod(struct prometheus_page *page, const char *card_labels, const struct card_reading *reading,
                    const struct pod_usage *usage)
{
    CLEANUP_FREE char *labels =
        prometheus_labels(card_labels, "pod_namespace", usage->namespace, "pod_name", usage->name, "device",
                          place_uuid(&reading->state->record.card, &usage->piece->place), "isolation",
                          piece_isolation(usage->piece), NULL);
    int device_percent = reading->utilization ? utilization_percent(reading->utilization, usage->slice_id)
                                              : UTILIZATION_UNKNOWN;
    json_auto_t *containers = json_object();
    const char *name;
    json_t *cards;

    prometheus_add(page, METRIC_POD_GRANTED, labels, (double)(usage->granted_mib * MIB));
    if (usage->used_mib != UTILIZATION_UNKNOWN)
        prometheus_add(page, METRIC_POD_USED, labels, (double)usage->used_mib * MIB);
    if (usage->percent != UTILIZATION_UNKNOWN)
        prometheus_add(page, METRIC_POD_UTILIZATION, labels, usage->percent / 100.0);
    if (device_percent != UTILIZATION_UNKNOWN)
        prometheus_add(page, METRIC_POD_DEVICE_UTILIZATION, labels, device_percent / 100.0);

    /* A container with several shares of the device has one series. */
    VEC_FOREACH(part, &usage->containers) {
        cards = json_ensure(containers, part->name ? part->name : "", json_real(0));
        json_real_set(cards, json_real_value(cards) + part->cards);
    }
    json_object_foreach(containers, name, cards) {
        CLEANUP_FREE char *container_labels = prometheus_labels(labels, "container_name", name, NULL);

        prometheus_add(page, METRIC_CONTAINER_CARDS, container_labels, json_real_value(cards));
    }
}

void metrics_add_pods(struct prometheus_page *page, const char *labels, const struct card_reading *reading)
{
    CLEANUP(card_usage_clear) struct card_usage all = card_usage_of(reading);

    if (all.unattributed_mib != UTILIZATION_UNKNOWN)
        prometheus_add(page, METRIC_CARD_UNATTRIBUTED, labels, (double)all.unattributed_mib * MIB);
    VEC_FOREACH(usage, &all.pods)
        add_pod(page, labels, reading, usage);
}
