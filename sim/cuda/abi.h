/* The part of CUDA's driver API that the simulator has and the probe uses. */
#pragma once

#include <stddef.h>

#define CUDA_ERRORS(X)                                                                                       \
    X(INVALID_VALUE, 1)                                                                                      \
    X(OUT_OF_MEMORY, 2)                                                                                      \
    X(NOT_INITIALIZED, 3)                                                                                    \
    X(DEVICE_UNAVAILABLE, 46)                                                                                \
    X(NO_DEVICE, 100)                                                                                        \
    X(INVALID_DEVICE, 101)                                                                                   \
    X(INVALID_CONTEXT, 201)                                                                                  \
    X(ECC_UNCORRECTABLE, 214)                                                                                \
    X(LAUNCH_FAILED, 719)                                                                                    \
    X(SYSTEM_NOT_READY, 802)                                                                                 \
    X(SYSTEM_DRIVER_MISMATCH, 803)                                                                           \
    X(MPS_CONNECTION_FAILED, 805)                                                                            \
    X(MPS_RPC_FAILURE, 806)                                                                                  \
    X(MPS_SERVER_NOT_READY, 807)                                                                             \
    X(MPS_MAX_CLIENTS_REACHED, 808)                                                                          \
    X(MPS_CLIENT_TERMINATED, 810)                                                                            \
    X(UNKNOWN, 999)

#define CUDA_ERROR_CONSTANT(name, value) CUDA_ERROR_##name = (value),

typedef enum {
    CUDA_SUCCESS = 0,
    CUDA_ERRORS(CUDA_ERROR_CONSTANT)
} CUresult;

typedef enum {
    CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16,
    CU_DEVICE_ATTRIBUTE_COMPUTE_MODE = 20,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,
    CU_DEVICE_ATTRIBUTE_MPS_ENABLED = 133,
} CUdevice_attribute;

typedef int CUdevice;
typedef unsigned long long CUdeviceptr;
typedef struct CUctx_st *CUcontext;

typedef struct {
    char bytes[16];
} CUuuid;

CUresult cuInit(unsigned flags);
CUresult cuGetErrorName(CUresult error, const char **name);
CUresult cuDriverGetVersion(int *version);

CUresult cuDeviceGetCount(int *count);
CUresult cuDeviceGet(CUdevice *device, int ordinal);
CUresult cuDeviceGetName(char *name, int length, CUdevice device);
/* Of a MIG device, the first gives its card's UUID and the second its own. */
CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device);
CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device);
CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device);
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device);

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device);
CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device);
CUresult cuCtxSetCurrent(CUcontext context);
CUresult cuCtxSynchronize(void);

CUresult cuMemAlloc_v2(CUdeviceptr *pointer, size_t bytes);
CUresult cuMemFree_v2(CUdeviceptr pointer);
CUresult cuMemGetInfo_v2(size_t *available, size_t *total);
