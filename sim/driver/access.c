#include "driver/access.h"

#include "driver/capability.h"
#include "driver/own_version.h"
#include "driver/store.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/capability.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

/* A plain file stands for a node in a driver root that was made without privilege. */
static bool has_node(const char *relative, unsigned major, unsigned minor)
{
    char path[PATH_MAX];
    struct stat info;

    if (stat(format_into(path, sizeof path, "%s/%s", store_root(), relative), &info) < 0)
        return false;
    return S_ISREG(info.st_mode) || (S_ISCHR(info.st_mode) && info.st_rdev == makedev(major, minor));
}

static bool has_capability(unsigned minor)
{
    return has_node(CAPABILITY_NODE(minor), MAJOR_CAPS, minor);
}

nvmlReturn_t access_driver(const struct state *state)
{
    if (!state->loaded || !has_node("dev/nvidiactl", MAJOR_NVIDIA, MINOR_CONTROL))
        return NVML_ERROR_DRIVER_NOT_LOADED;
    return streq(own_version(), state->module_version) ? NVML_SUCCESS : NVML_ERROR_LIB_RM_VERSION_MISMATCH;
}

int access_open_control(void)
{
    char path[PATH_MAX];
    struct stat info;

    format_into(path, sizeof path, "%s/dev/nvidiactl", store_root());
    return stat(path, &info) == 0 && S_ISREG(info.st_mode) ? open(path, O_RDWR | O_CLOEXEC) : -1;
}

bool access_uvm(void)
{
    return has_node("dev/nvidia-uvm", MAJOR_UVM, 0);
}

bool access_target(const struct state *state, struct target target)
{
    unsigned minor = state->cards[target.slot].minor;

    if (!has_node(FORMAT("dev/nvidia%u", minor), MAJOR_NVIDIA, minor))
        return false;
    /* On a host, nvidia-modprobe makes a missing capability node on demand. */
    if (target.gi == NONE || !store_in_container())
        return true;
    return has_capability(capability_minor(minor, target.gi, NONE)) &&
           has_capability(capability_minor(minor, target.gi, target.ci));
}

unsigned access_enumerate(const struct state *state, int slots[MAX_CARDS])
{
    unsigned present = state_enumerate(state, slots), count = 0;

    for (unsigned i = 0; i < present; i++)
        if (access_target(state, whole_card(slots[i])))
            slots[count++] = slots[i];
    return count;
}

bool access_config(void)
{
    /* That node has mode 0400 and belongs to root. */
    return has_capability(CAPABILITY_CONFIG) && (!store_in_container() || geteuid() == 0);
}

bool access_monitor(void)
{
    return has_capability(CAPABILITY_MONITOR) || access_config();
}

bool access_admin(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};

    if (!store_in_container())
        return access_config();
    return syscall(SYS_capget, &header, sets) == 0 && sets[0].effective & CAP_TO_MASK(CAP_SYS_ADMIN);
}
