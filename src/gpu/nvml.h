/* Calls into NVML, which only the worker loads. */
#pragma once

#include "base/error.h"
#include "gpu/nvml_abi.h"
#include "gpu/nvml_abi_615.h"

#include <stdbool.h>

/* More instances, or placements of one profile, than a card can have. NVML's listings take no length. */
#define NVML_LIST_LIMIT 64

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define NVML_POINTER(name, ...) unsigned (*name)(__VA_ARGS__);

/* A function that the driver lacks is NULL. */
extern struct nvml_functions {
    NVML_FUNCTIONS(NVML_POINTER)
    NVML_FUNCTIONS_615(NVML_POINTER)
} nvml;

/* Loads and initialises the root's library, once in a process. Fails with GPU_NO_DRIVER. */
int nvml_load(const char *root, struct error *err);

/* The call's status, which is NV_ERROR_FUNCTION_NOT_FOUND if the driver lacks the function. On a
 * deadline_thread, the call is a step, and so has a deadline. */
#define NVML(name, ...)                                                                                      \
    (nvml_enter("nvml" #name), nvml.name ? nvml.name(__VA_ARGS__) : NV_ERROR_FUNCTION_NOT_FOUND)
/* 0, or -1 with an error that names the call and has an `enum gpu_failure` for its code. */
#define NVML_NEED(err, ...) nvml_check(NVML(__VA_ARGS__), (err))
/* 1, or 0 if this card, driver or user does not have the call, or -1 as above. */
#define NVML_MAYBE(err, ...) nvml_check_optional(NVML(__VA_ARGS__), (err))

void nvml_enter(const char *name);
/* Fills in the error for the thread's last call. */
void nvml_explain(unsigned status, struct error *err);
bool nvml_means_absent(unsigned status);

/* Inline, so that the compiler sees that a call which failed has filled in nothing. */
static inline int nvml_check(unsigned status, struct error *err)
{
    if (status == NV_SUCCESS)
        return 0;
    nvml_explain(status, err);
    return -1;
}

static inline int nvml_check_optional(unsigned status, struct error *err)
{
    if (status == NV_SUCCESS)
        return 1;
    return nvml_means_absent(status) ? 0 : nvml_check(status, err);
}
