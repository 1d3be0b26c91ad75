#include "gpu/cgroup.h"

#include "base/file.h"
#include "gpu/root_path.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define MOUNT "/sys/fs/cgroup"
#define FILE_LIMIT 65536

char *cgroup_mount(const char *driver_root)
{
    CLEANUP_FREE char *file = root_system_file(driver_root, "sys/fs/cgroup/cgroup.controllers");
    struct stat found, own;

    if (stat(file, &found) < 0)
        return NULL;
    /* NVIDIA documents only this path, so it is used wherever it leads to the same place. */
    if (stat(MOUNT "/cgroup.controllers", &own) == 0 && own.st_dev == found.st_dev &&
        own.st_ino == found.st_ino)
        return xstrdup(MOUNT);
    *strrchr(file, '/') = '\0';
    return TAKE(file);
}

static char *read_or_null(const char *path)
{
    CLEANUP(text_clear) struct text text = {0};
    ERROR(missing);

    return file_read(path, FILE_LIMIT, &text, &missing) == 0 ? TAKE(text.data) : NULL;
}

char *cgroups_of_process(unsigned pid)
{
    CLEANUP_FREE char *path = xasprintf("/proc/%u/cgroup", pid);

    return read_or_null(path);
}

bool cgroup_is_valid(const char *cgroup)
{
    CLEANUP(strings_clear) strings parts = strings_split(cgroup ? cgroup : "", "/");

    return cgroup && *cgroup == '/' && parts.count && !strings_contain(&parts, "..") &&
           !strings_contain(&parts, ".");
}

char *cgroup_in_text(const char *cgroups)
{
    CLEANUP(strings_clear) strings lines = strings_split(cgroups ? cgroups : "", "\n");

    VEC_FOREACH(line, &lines)
        if (cgroup_is_valid(after_prefix(*line, "0::")))
            return xstrdup(after_prefix(*line, "0::"));
    return NULL;
}

static int enable_for_children(const char *directory, struct error *err)
{
    CLEANUP_FREE char *path = path_join(directory, "cgroup.subtree_control");
    CLEANUP(close_fd) int fd = open(path, O_WRONLY | O_CLOEXEC);

    if (fd < 0 || write(fd, "+dmem", strlen("+dmem")) < 0)
        return error_errno(err, "cannot enable the dmem controller in %s", path);
    return 0;
}

int cgroup_enable_dmem(const char *mount, const char *cgroup, struct error *err)
{
    CLEANUP_FREE char *capacity_path = path_join(mount, "dmem.capacity");
    CLEANUP_FREE char *capacity = read_or_null(capacity_path);
    CLEANUP_FREE char *own_file = xasprintf("%s%s/dmem.max", mount, cgroup);

    if (!capacity || !strstr(capacity, "nvidia/"))
        return 0;
    if (path_exists(own_file))
        return 1;
    for (const char *slash = cgroup; slash; slash = strchr(slash + 1, '/')) {
        CLEANUP_FREE char *ancestor = xasprintf("%s%.*s", mount, (int)(slash - cgroup), cgroup);

        if (enable_for_children(ancestor, err) < 0)
            return -1;
    }
    return 1;
}
