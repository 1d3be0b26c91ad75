#include "cuda/mps_client.h"

#include "driver/access.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static int connection = -1;
static struct mps_welcome welcome;
static struct mps_limits own;
static bool memory_limits_lifted;

enum {
    FIRST_BRANCH_WITH_UUID_KEYS = 615
};

/* The ordinal of the visible device that a key names, or NONE. */
static int find_key(const struct state *state, const struct devices *visible, const char *key)
{
    unsigned ordinal;

    if (parse_number(key, MAX_DEVICES - 1, &ordinal))
        return ordinal < visible->count ? (int)ordinal : NONE;
    for (unsigned i = 0; i < visible->count && state_branch(state) >= FIRST_BRANCH_WITH_UUID_KEYS; i++)
        if (streq(key, UUID_TEXT(state, visible->items[i])))
            return (int)i;
    return NONE;
}

/* Older drivers ignore a key that they cannot use. On 615 it lifts every memory limit, the daemon's too. */
void mps_client_read_limits(const struct state *state, const struct devices *visible)
{
    const char *sizes = getenv("CUDA_MPS_PINNED_DEVICE_MEM_LIMIT");
    const char *percent = getenv("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE");
    CLEANUP(free_text) char *copy = sizes && *sizes ? strdup(sizes) : NULL;

    if (percent)
        mps_parse_percent(percent, &own.compute_percent);
    for (char *rest = copy, *item; (item = strsep(&rest, ","));) {
        int ordinal = find_key(state, visible, strsep(&item, "="));

        if (ordinal != NONE && item)
            mps_parse_size(item, &own.memory_mib[ordinal]);
        memory_limits_lifted |= ordinal == NONE && state_branch(state) >= FIRST_BRANCH_WITH_UUID_KEYS;
    }
}

CUresult mps_client_join(const struct state *state, struct devices *devices)
{
    if ((connection = mps_connect()) < 0)
        return CUDA_SUCCESS;
    if (send(connection, MPS_HELLO, strlen(MPS_HELLO), MSG_NOSIGNAL) < 0 ||
        TEMP_FAILURE_RETRY(recv(connection, &welcome, sizeof welcome, 0)) != sizeof welcome ||
        (!welcome.result && welcome.shared_memory != mps_shared_memory()))
        welcome.result = CUDA_ERROR_MPS_CONNECTION_FAILED;
    if (welcome.result) {
        close_fd(&connection);
        return welcome.result;
    }
    devices->count = 0;
    for (unsigned i = 0; i < welcome.devices.count; i++)
        if (access_target(state, welcome.devices.items[i]))
            devices->items[devices->count++] = welcome.devices.items[i];
    return CUDA_SUCCESS;
}

bool mps_client_joined(void)
{
    return connection >= 0;
}

static double lower(double a, double b)
{
    return a > 0 && (b <= 0 || a < b) ? a : b;
}

unsigned mps_client_memory_mib(CUdevice ordinal, struct target target)
{
    for (unsigned i = 0; i < welcome.devices.count && !memory_limits_lifted; i++)
        if (memcmp(&welcome.devices.items[i], &target, sizeof target) == 0)
            return (unsigned)lower(welcome.limits.memory_mib[i], own.memory_mib[ordinal]);
    return 0;
}

double mps_client_compute_percent(void)
{
    return lower(welcome.limits.compute_percent, own.compute_percent);
}

CUresult mps_client_check(const struct state *state, struct target target)
{
    struct leases leases;
    char byte;

    if (!mps_client_joined())
        return CUDA_SUCCESS;
    if (recv(connection, &byte, 1, MSG_PEEK | MSG_DONTWAIT) == 1)
        return CUDA_ERROR_MPS_CLIENT_TERMINATED;
    lease_list(state, target, &leases);
    for (const struct lease *lease = leases.items; lease < leases.items + leases.count; lease++)
        if (memcmp(&lease->holder, &welcome.server, sizeof lease->holder) == 0)
            return CUDA_SUCCESS;
    return CUDA_ERROR_MPS_RPC_FAILURE;
}
