/* The commands `list`, `alloc` and `hold`. */
#include "cuda/abi.h"
#include "probe/probe.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* Calls a function of libcuda, and exits with `status` if it fails. */
#define TRY(status, function, ...)                                                                           \
    require(((__typeof__(function) *)find(#function))(__VA_ARGS__), #function, status)

struct device {
    char name[256], uuid[48], card[48];
    size_t bytes;
    int multiprocessors, mps;
};

_Noreturn static void give_up(int status, const char *cause)
{
    printf("{\"devices\": [], \"error\": ");
    print_string(cause);
    puts("}");
    exit(status);
}

static void *find(const char *name)
{
    static void *library;
    void *function = NULL;

    if ((!library && !(library = dlopen("libcuda.so.1", RTLD_NOW))) || !(function = dlsym(library, name)))
        give_up(EXIT_NO_CUDA, dlerror());
    return function;
}

static void require(CUresult result, const char *function, int status)
{
    const char *name = NULL;

    if (result == CUDA_SUCCESS)
        return;
    ((__typeof__(cuGetErrorName) *)find("cuGetErrorName"))(result, &name);
    give_up(result == CUDA_ERROR_OUT_OF_MEMORY ? EXIT_OUT_OF_MEMORY : status,
            FORMAT("%s: %s", function, name ? name : FORMAT("error %d", result)));
}

static void spell_uuid(char *text, const char *prefix, const CUuuid *uuid)
{
    text = stpcpy(text, prefix);
    for (unsigned i = 0; i < sizeof uuid->bytes; i++)
        text += sprintf(text, i % 2 == 0 && i != 2 && i <= 10 ? "-%02x" : "%02x", uuid->bytes[i] & 0xff);
}

static void describe(int ordinal, struct device *out)
{
    CUdevice device;
    CUuuid own, card;

    TRY(EXIT_NO_CUDA, cuDeviceGet, &device, ordinal);
    TRY(EXIT_NO_CUDA, cuDeviceGetName, out->name, sizeof out->name, device);
    TRY(EXIT_NO_CUDA, cuDeviceGetUuid, &card, device);
    TRY(EXIT_NO_CUDA, cuDeviceGetUuid_v2, &own, device);
    TRY(EXIT_NO_CUDA, cuDeviceTotalMem_v2, &out->bytes, device);
    TRY(EXIT_NO_CUDA, cuDeviceGetAttribute, &out->multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
        device);
    /* Drivers before CUDA 12.3 do not know this one. */
    if (((__typeof__(cuDeviceGetAttribute) *)find("cuDeviceGetAttribute"))(
            &out->mps, CU_DEVICE_ATTRIBUTE_MPS_ENABLED, device))
        out->mps = 0;
    spell_uuid(out->uuid, strstr(out->name, " MIG ") ? "MIG" : "GPU", &own);
    spell_uuid(out->card, "GPU", &card);
}

static void print_members(const struct device *device)
{
    printf("\"uuid\": \"%s\", \"card\": \"%s\", \"name\": ", device->uuid, device->card);
    print_string(device->name);
    printf(", \"memory_mib\": %zu, \"multiprocessors\": %d, \"mps\": %s", device->bytes / MIB,
           device->multiprocessors, device->mps ? "true" : "false");
}

int list_command(struct arguments *args)
{
    int count, version;

    take_end(args);
    TRY(EXIT_NO_CUDA, cuInit, 0);
    TRY(EXIT_NO_CUDA, cuDriverGetVersion, &version);
    TRY(EXIT_NO_CUDA, cuDeviceGetCount, &count);
    struct device *devices = calloc((size_t)count, sizeof *devices);
    if (!devices)
        give_up(EXIT_NO_CUDA, "out of host memory");
    for (int i = 0; i < count; i++)
        describe(i, &devices[i]);

    printf("{\"cuda_version\": \"%d.%d\", \"devices\": [", version / 1000, version % 1000 / 10);
    for (int i = 0; i < count; i++) {
        printf("%s\n  {", i ? "," : "");
        print_members(&devices[i]);
        printf("}");
    }
    puts("]}");
    free(devices);
    return 0;
}

int alloc_command(struct arguments *args)
{
    unsigned mib, ordinal = 0;
    size_t available, total;
    struct device device;
    CUcontext context;
    CUdeviceptr pointer;

    if (!parse_number(take_word(args, "MIB"), UINT32_MAX, &mib))
        fail(EXIT_USAGE, "MIB is a number of mebibytes");
    take_number(args, "--device", INT32_MAX, &ordinal);
    take_end(args);

    TRY(EXIT_NO_CUDA, cuInit, 0);
    describe((int)ordinal, &device);
    TRY(EXIT_NO_CUDA, cuDevicePrimaryCtxRetain, &context, (CUdevice)ordinal);
    TRY(EXIT_NO_CUDA, cuCtxSetCurrent, context);
    if (mib > 0)
        TRY(EXIT_NO_CUDA, cuMemAlloc_v2, &pointer, mib * MIB);
    TRY(EXIT_NO_CUDA, cuMemGetInfo_v2, &available, &total);
    printf("{");
    print_members(&device);
    printf(", \"allocated_mib\": %u, \"free_mib\": %zu}\n", mib, available / MIB);
    return 0;
}

static void leave(int signal)
{
    (void)signal;
    _Exit(0);
}

int hold_command(struct arguments *args)
{
    /* A container's first process gets only the signals that it handles. */
    signal(SIGTERM, leave);
    signal(SIGINT, leave);
    if (take_flag(args, "--idle"))
        setenv("GPUCARVE_SIM_IDLE", "1", true);
    alloc_command(args);
    for (;;) {
        nanosleep(&(struct timespec){.tv_nsec = 100000000}, NULL);
        TRY(EXIT_LOST, cuCtxSynchronize);
    }
}
