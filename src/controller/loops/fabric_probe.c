#include "controller/loops/fabric_probe.h"

#include "base/log.h"
#include "controller/runtime/resources.h"
#include "core/fabric/resource_slices.h"

#define INTERVAL_MS 60000
#define RETRY_MS 2000

static void try_layout(struct fabric_probe *probe, enum pool_layout layout);

static void on_dry_run(json_t *reply, const struct error *failure, void *context)
{
    struct fabric_probe *probe = context;
    const json_t *device = json_array_get(json_at(reply, "spec.devices"), 0);

    if (failure && failure->code == HTTP_STATUS_UNPROCESSABLE && probe->trying == POOL_SPLIT) {
        try_layout(probe, POOL_COMBINED);
        return;
    }
    if (failure) {
        log_warning("cannot learn how to publish the fabric: %s", failure->message);
    } else {
        probe->answered = true;
        probe->layout = json_at(device, "consumesCounters") ? probe->trying : POOL_PLAIN;
        probe->supported = json_at(device, "bindingConditions");
        if (!probe->supported)
            log_error(
                "no card of the fabric is offered: turn on the feature gates DRADeviceBindingConditions "
                "and DRAResourceClaimDeviceStatus, in the API server and the scheduler");
    }
    probe->asking = false;
    probe->ask_at_ms = now_ms() + (failure ? RETRY_MS : INTERVAL_MS);
    control_loop_wake(probe->loop, 0);
}

static void try_layout(struct fabric_probe *probe, enum pool_layout layout)
{
    CLEANUP_FREE char *collection = resource_path(KIND_RESOURCE_SLICE, NULL, NULL);
    CLEANUP_FREE char *path = path_with(collection, "dryRun", "All");

    probe->asking = true;
    probe->trying = layout;
    kube_call(probe->loop->kube, KUBE_POST, path, fabric_pool_probe(layout), on_dry_run, probe);
}

void fabric_probe_update(struct fabric_probe *probe, struct control_loop *loop)
{
    probe->loop = loop;
    /* An upgrade from Kubernetes 1.34 shows first as a refused ResourceSlice. */
    if (api_writer_take_failure(loop->writer) == HTTP_STATUS_UNPROCESSABLE)
        probe->ask_at_ms = 0;
    if (!probe->asking && now_ms() >= probe->ask_at_ms)
        try_layout(probe, POOL_SPLIT);
}
