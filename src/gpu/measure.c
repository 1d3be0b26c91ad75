#include "gpu/device.h"

#include "base/quantity.h"

#include <sys/param.h>
#include <time.h>

/* Processes may start between asking how many there are and listing them. */
#define SPARE_ROOM 64
#define WORK_WINDOW_S 2
/* NVML wants two samples of the performance counters to be more than 100 ms apart. */
#define SAMPLE_GAP_NS 110000000

typedef unsigned list_fn(nvml_device device, unsigned *count, nvml_process *processes);

static int read_memory(nvml_device handle, struct utilization *out, struct error *err)
{
    nvml_memory memory = {0};
    int found = NVML_MAYBE(err, DeviceGetMemoryInfo, handle, &memory);

    if (found > 0)
        out->used_mib = (int)(memory.used / MIB);
    return found;
}

/* One process may be on several of the lists, each time with all its memory. */
static void add_process(struct utilization *utilization, const nvml_process *process, bool sliced)
{
    struct process_utilization added = {
        .pid = process->pid,
        .slice_id = sliced ? (int)process->gpu_instance : -1,
        .used_mib = process->memory == ~0ULL ? UTILIZATION_UNKNOWN : (int)(process->memory / MIB),
    };

    VEC_FOREACH(known, &utilization->processes)
        if (known->pid == added.pid && known->slice_id == added.slice_id) {
            known->used_mib = MAX(known->used_mib, added.used_mib);
            return;
        }
    VEC_PUSH(&utilization->processes, added);
}

static int read_processes(const struct device *device, const char *name, list_fn *list,
                          struct utilization *out, struct error *err)
{
    CLEANUP_FREE nvml_process *processes = NULL;
    unsigned count = 0, status = list ? NV_ERROR_INSUFFICIENT_SIZE : NV_ERROR_FUNCTION_NOT_FOUND;

    for (int attempt = 0; attempt < 3 && status == NV_ERROR_INSUFFICIENT_SIZE; attempt++) {
        free(processes);
        count += SPARE_ROOM;
        processes = xcalloc(count, sizeof(*processes));
        nvml_enter(name);
        status = list(device->handle, &count, processes);
    }

    int found = nvml_check_optional(status, err);

    for (unsigned i = 0; found > 0 && i < count; i++)
        add_process(out, &processes[i], device->card.mig == MIG_ON);
    out->tells_processes |= found > 0;
    return found;
}

#define READ_PROCESSES(device, call, ...) read_processes((device), "nvml" #call, nvml.call, __VA_ARGS__)

/* A process that did nothing has no sample. */
static int read_work(const struct device *device, struct utilization *out, struct error *err)
{
    unsigned long long since_us = (unsigned long long)(time(NULL) - WORK_WINDOW_S) * 1000000;
    CLEANUP_FREE nvml_process_sample *samples = NULL;
    unsigned count = 0;
    unsigned status = NVML(DeviceGetProcessUtilization, device->handle, NULL, &count, since_us);

    if (status == NV_ERROR_INSUFFICIENT_SIZE || status == NV_SUCCESS) {
        count += SPARE_ROOM;
        samples = xcalloc(count, sizeof(*samples));
        status = NVML(DeviceGetProcessUtilization, device->handle, samples, &count, since_us);
    }
    out->tells_work = status == NV_SUCCESS || status == NV_ERROR_NOT_FOUND;
    if (!out->tells_work)
        return nvml_check_optional(status, err);

    VEC_FOREACH(process, &out->processes) {
        unsigned long long latest = 0;

        for (unsigned i = 0; status == NV_SUCCESS && i < count; i++)
            if (samples[i].pid == process->pid && samples[i].timestamp >= latest) {
                latest = samples[i].timestamp;
                process->percent = (int)MIN(samples[i].compute, 100);
            }
    }
    return 0;
}

static nvml_gpm_sample take_sample(const struct device *device, const struct slice *slice)
{
    nvml_gpm_sample sample = NULL;

    if (NVML(GpmSampleAlloc, &sample) != NV_SUCCESS)
        return NULL;
    if (NVML(GpmMigSampleGet, device->handle, slice->id, sample) == NV_SUCCESS)
        return sample;
    (void)NVML(GpmSampleFree, sample);
    return NULL;
}

/* Frees both samples, either of which may be NULL. */
static int percent_between(nvml_gpm_sample first, nvml_gpm_sample second)
{
    nvml_gpm_query query = {
        NV_GPM_METRICS_GET_VERSION, 1, first, second, {{.id = NV_GPM_METRIC_GRAPHICS_UTIL}}};
    bool known = first && second && NVML(GpmMetricsGet, &query) == NV_SUCCESS &&
                 query.metrics[0].status == NV_SUCCESS && query.metrics[0].value >= 0;

    if (first)
        (void)NVML(GpmSampleFree, first);
    if (second)
        (void)NVML(GpmSampleFree, second);
    return known ? (int)MIN(query.metrics[0].value + 0.5, 100) : UTILIZATION_UNKNOWN;
}

/* In MIG mode only the performance counters of Hopper and later cards tell of work. The card's figure is
 * the mean over all its compute. */
static void read_slices_work(const struct device *device, struct utilization *out)
{
    const struct card *card = &device->card;
    const struct profile *full = card_full_profile(card);
    nvml_gpm_support support = {.version = NV_GPM_SUPPORT_VERSION};
    CLEANUP_FREE nvml_gpm_sample *firsts = xcalloc(card->slices.count + 1, sizeof(nvml_gpm_sample));
    bool complete = full && full->compute_slices;
    int sum = 0;

    if (NVML(GpmQueryDeviceSupport, device->handle, &support) != NV_SUCCESS || !support.supported)
        return;
    for (size_t i = 0; i < card->slices.count; i++)
        firsts[i] = take_sample(device, &card->slices.items[i]);
    if (card->slices.count)
        nanosleep(&(struct timespec){.tv_nsec = SAMPLE_GAP_NS}, NULL);
    for (size_t i = 0; i < card->slices.count; i++) {
        const struct slice *slice = &card->slices.items[i];
        int percent = percent_between(firsts[i], take_sample(device, slice));

        VEC_PUSH(&out->slices, {(int)slice->id, percent});
        complete &= percent != UTILIZATION_UNKNOWN;
        sum += percent * (int)card_profile(card, slice->profile_id)->compute_slices;
    }
    if (complete)
        out->percent = sum / (int)full->compute_slices;
}

int device_measure(const struct device *device, struct utilization *out, struct error *err)
{
    nvml_utilization rates = {0};

    out->used_mib = out->percent = UTILIZATION_UNKNOWN;
    if (read_memory(device->handle, out, err) < 0 ||
        READ_PROCESSES(device, DeviceGetComputeRunningProcesses_v3, out, err) < 0 ||
        READ_PROCESSES(device, DeviceGetMPSComputeRunningProcesses_v3, out, err) < 0 ||
        READ_PROCESSES(device, DeviceGetGraphicsRunningProcesses_v3, out, err) < 0)
        return -1;
    if (device->card.mig == MIG_ON) {
        read_slices_work(device, out);
        return 0;
    }

    int found = NVML_MAYBE(err, DeviceGetUtilizationRates, device->handle, &rates);

    if (found > 0)
        out->percent = (int)MIN(rates.compute, 100);
    return found < 0 ? -1 : read_work(device, out, err);
}
