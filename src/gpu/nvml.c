#include "gpu/nvml.h"

#include "gpu/deadline_thread.h"
#include "gpu/driver_root.h"
#include "gpu/gpu.h"

#include <dlfcn.h>

struct nvml_functions nvml;

static const char *(*error_string)(unsigned status);
static _Thread_local const char *last_call;

static const struct {
    unsigned status;
    enum gpu_failure failure;
    const char *hint;
} meanings[] = {
    {NV_ERROR_DRIVER_NOT_LOADED, GPU_NO_DRIVER, "load the kernel module: modprobe nvidia"},
    {NV_ERROR_LIB_RM_VERSION_MISMATCH, GPU_NO_DRIVER, "reload the kernel module, or reboot"},
    {NV_ERROR_NO_PERMISSION, GPU_FAILED, "run as root, and in a container as a privileged one"},
    {NV_ERROR_IN_USE, GPU_IN_USE, NULL},
    {NV_ERROR_GPU_IS_LOST, GPU_LOST, NULL},
    {NV_ERROR_GPU_NOT_FOUND, GPU_LOST, NULL},
};

void nvml_enter(const char *name)
{
    last_call = name;
    deadline_thread_step(name);
}

void nvml_explain(unsigned status, struct error *err)
{
    const char *text = error_string ? error_string(status) : NULL;

    error_format(err, GPU_FAILED, "%s: %s (%u)", last_call, text ? text : "error", status);
    for (size_t i = 0; i < COUNT_OF(meanings); i++) {
        if (meanings[i].status != status)
            continue;
        err->code = (int)meanings[i].failure;
        if (meanings[i].hint)
            error_suffix(err, "%s", meanings[i].hint);
    }
}

bool nvml_means_absent(unsigned status)
{
    switch (status) {
    case NV_ERROR_NOT_SUPPORTED:
    case NV_ERROR_FUNCTION_NOT_FOUND:
    case NV_ERROR_DEPRECATED:
    case NV_ERROR_NO_PERMISSION:
    case NV_ERROR_INVALID_ARGUMENT: /* an enum that is newer than the driver */
    case NV_ERROR_ARGUMENT_VERSION_MISMATCH:
        return true;
    default:
        return false;
    }
}

int nvml_load(const char *root, struct error *err)
{
    CLEANUP_FREE char *path = driver_root_nvml(root);

    if (driver_root_refuse_wsl(root, err) < 0) {
        err->code = GPU_NO_DRIVER;
        return -1;
    }
    if (!path)
        return error_code(err, GPU_NO_DRIVER,
                          "there is no libnvidia-ml.so.1 in the driver root %s\n"
                          "  install NVIDIA's driver, or give its root with --driver-root",
                          root);

    deadline_thread_step("dlopen");
    void *library = dlopen(path, RTLD_LAZY | RTLD_LOCAL);

    if (!library)
        return error_code(err, GPU_NO_DRIVER, "cannot load NVML: %s", dlerror());
#define LOOK_UP(name, ...) nvml.name = dlsym(library, "nvml" #name);
    NVML_FUNCTIONS(LOOK_UP)
    NVML_FUNCTIONS_615(LOOK_UP)
    error_string = dlsym(library, "nvmlErrorString");

    /* The flag lets it succeed on a node whose cards have yet to be attached. */
    if (nvml_check(nvml.InitWithFlags ? NVML(InitWithFlags, NV_INIT_FLAG_NO_GPUS) : NVML(Init_v2), err) == 0)
        return 0;
    err->code = GPU_NO_DRIVER;
    return -1;
}
