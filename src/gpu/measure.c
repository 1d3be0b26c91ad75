#include "gpu/device.h"

#include "base/loop.h"
#include "base/quantity.h"

#include <sys/param.h>
#include <time.h>

/* Processes may start between asking how many there are and listing them. */
#define SPARE_ROOM 64
#define WORK_WINDOW_S 2
/* NVML wants two samples of the performance counters to be more than 100 ms apart. */
#define SAMPLE_GAP_NS 110000000
/* NVML keeps a limited number of samples, so a longer time between two calls counts as not measured. */
#define LONGEST_GAP_MS 90000
/* Below these percentages of its engines' time and of its memory's bandwidth, a slice has done no work. */
#define ENGINE_WORK_PERCENT 0.001
#define MEMORY_WORK_PERCENT 0.1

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

    out->hides_processes |= found == 0;
    for (unsigned i = 0; found > 0 && i < count; i++)
        add_process(out, &processes[i], device->card.mig == MIG_ON);
    out->tells_processes |= found > 0;
    return found;
}

#define READ_PROCESSES(device, call, ...) read_processes((device), "nvml" #call, nvml.call, __VA_ARGS__)

static int read_all_processes(const struct device *device, struct utilization *out, struct error *err)
{
    out->used_mib = out->percent = UTILIZATION_UNKNOWN;
    if (read_memory(device->handle, out, err) < 0 ||
        READ_PROCESSES(device, DeviceGetComputeRunningProcesses_v3, out, err) < 0 ||
        READ_PROCESSES(device, DeviceGetMPSComputeRunningProcesses_v3, out, err) < 0 ||
        READ_PROCESSES(device, DeviceGetGraphicsRunningProcesses_v3, out, err) < 0)
        return -1;
    return 0;
}

/* Returns as NVML_MAYBE does. A process that did nothing has no sample. */
static int read_samples(const struct device *device, unsigned long long since_us,
                        nvml_process_sample **samples, unsigned *count, struct error *err)
{
    unsigned status = NVML(DeviceGetProcessUtilization, device->handle, NULL, count, since_us);

    if (status == NV_ERROR_INSUFFICIENT_SIZE || status == NV_SUCCESS) {
        *count += SPARE_ROOM;
        *samples = xcalloc(*count, sizeof(**samples));
        status = NVML(DeviceGetProcessUtilization, device->handle, *samples, count, since_us);
    }
    if (status != NV_SUCCESS)
        *count = 0;
    return status == NV_ERROR_NOT_FOUND ? 1 : nvml_check_optional(status, err);
}

static int read_work(const struct device *device, struct utilization *out, struct error *err)
{
    unsigned long long since_us = (unsigned long long)(time(NULL) - WORK_WINDOW_S) * 1000000;
    CLEANUP_FREE nvml_process_sample *samples = NULL;
    unsigned count = 0;
    int found = read_samples(device, since_us, &samples, &count, err);

    out->tells_work = found > 0;
    if (found <= 0)
        return found;

    VEC_FOREACH(process, &out->processes) {
        unsigned long long latest = 0;

        for (unsigned i = 0; samples && i < count; i++)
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

    if (read_all_processes(device, out, err) < 0)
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

static void note_work(struct utilization *out, const nvml_process_sample *sample)
{
    int percent =
        (int)MIN(MAX(MAX(sample->compute, sample->memory), MAX(sample->encoder, sample->decoder)), 100);

    if (!percent)
        return;
    add_process(out, &(nvml_process){.pid = sample->pid}, false);
    VEC_FOREACH(process, &out->processes)
        if (process->pid == sample->pid)
            process->percent = MAX(process->percent, percent);
    out->percent = MAX(out->percent, percent);
}

/* The card's own figure covers less than the last second, so it can show work but cannot rule it out. */
static int read_work_since(const struct device *device, unsigned long long since_us, struct utilization *out,
                           struct error *err)
{
    CLEANUP_FREE nvml_process_sample *samples = NULL;
    nvml_utilization rates = {0};
    unsigned count = 0;
    int found = NVML_MAYBE(err, DeviceGetUtilizationRates, device->handle, &rates);

    if (found <= 0 || (found = read_samples(device, since_us, &samples, &count, err)) <= 0)
        return found;
    out->tells_work = true;
    out->percent = (int)MIN(rates.compute, 100);
    for (unsigned i = 0; samples && i < count; i++)
        note_work(out, &samples[i]);
    return 0;
}

/* Copies and video decoding show only as use of the memory. */
static int work_between(nvml_gpm_sample first, nvml_gpm_sample second)
{
    nvml_gpm_query query = {NV_GPM_METRICS_GET_VERSION,
                            2,
                            first,
                            second,
                            {{.id = NV_GPM_METRIC_GRAPHICS_UTIL}, {.id = NV_GPM_METRIC_DRAM_BW_UTIL}}};
    const nvml_gpm_metric *engines = &query.metrics[0], *memory = &query.metrics[1];

    if (NVML(GpmMetricsGet, &query) != NV_SUCCESS || engines->status != NV_SUCCESS || !(engines->value >= 0))
        return UTILIZATION_UNKNOWN;
    return engines->value >= ENGINE_WORK_PERCENT ||
           (memory->status == NV_SUCCESS && memory->value >= MEMORY_WORK_PERCENT);
}

/* Compares each slice's counters with those of the last call if `comparable`, and keeps the new ones. */
static void read_slices_work_since(struct device *device, bool comparable, struct utilization *out)
{
    __typeof__(device->samples) before = TAKE(device->samples);

    VEC_FOREACH(slice, &device->card.slices) {
        nvml_gpm_sample sample = take_sample(device, slice);

        if (!sample)
            continue;
        VEC_PUSH(&device->samples, {slice->id, sample});
        VEC_FOREACH(earlier, &before)
            if (comparable && earlier->slice_id == slice->id)
                VEC_PUSH(&out->slices, {(int)slice->id, work_between(earlier->sample, sample)});
    }
    VEC_FOREACH(earlier, &before)
        (void)NVML(GpmSampleFree, earlier->sample);
    VEC_FREE(&before);
}

int device_measure_since_last(struct device *device, struct utilization *out, struct error *err)
{
    int64_t gap_ms = now_ms() - device->measured_ms;
    unsigned long long since_us = device->measured_unix_us,
                       unix_us = (unsigned long long)time(NULL) * 1000000;
    /* NVML stamps its samples by the wall clock, which may have been set back. */
    bool comparable = device->measured_ms && gap_ms <= LONGEST_GAP_MS && gap_ms > SAMPLE_GAP_NS / 1000000 &&
                      since_us <= unix_us;

    if (read_all_processes(device, out, err) < 0)
        return -1;
    device->measured_ms = now_ms();
    device->measured_unix_us = unix_us;
    read_slices_work_since(device, comparable, out);
    return comparable && device->card.mig != MIG_ON ? read_work_since(device, since_us, out, err) : 0;
}
