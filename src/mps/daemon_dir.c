#include "mps/daemon_dir.h"

#include "base/file.h"
#include "gpu/driver_root.h"
#include "gpu/elf.h"
#include "gpu/mps.h"
#include "gpu/mps_protocol.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

/* A daemon exits if a socket's path passes 107 bytes. Its longest name is "/control_privileged". */
#define PIPE_PATH_LIMIT 80
#define LOG_LIMIT (1 << 20)
#define FOR_EVERY_USER 01777
/* Clients can write there, and must not fill the file system that holds the node's state. */
#define PIPE_OPTIONS "size=1m,nr_inodes=4096"

static const char *const programs[] = {"nvidia-cuda-mps-control", "nvidia-cuda-mps-server"};
static const char *const logs[] = {"output.log", "control.log", "server.log"};

struct daemon_dir daemon_dir_of(const char *run_dir, const char *device)
{
    CLEANUP_FREE char *daemons = mps_daemons_dir(run_dir);
    char *path = path_join(daemons, device);

    return (struct daemon_dir){
        .device = xstrdup(device),
        .path = path,
        .pipe = mps_pipe_dir(run_dir, device),
        .shm = mps_shm_dir(run_dir, device),
        .log = path_join(path, "log"),
        .driver = path_join(path, "driver"),
        .record = path_join(path, "record.json"),
        .pipe_fd = -1,
    };
}

void daemon_dir_clear(struct daemon_dir *dir)
{
    char *texts[] = {dir->device, dir->path,   dir->pipe,   dir->shm,
                     dir->log,    dir->driver, dir->record, dir->short_pipe};

    for (size_t i = 0; i < COUNT_OF(texts); i++)
        free(texts[i]);
    close_fd(&dir->pipe_fd);
}

static int open_to_containers(const char *path, struct error *err)
{
    static const char label[] = "system_u:object_r:container_file_t:s0";
    CLEANUP_FREE char *enforcing = file_first_line("/sys/fs/selinux/enforce");

    if (chmod(path, FOR_EVERY_USER) < 0)
        return error_errno(err, "cannot open %s to every user", path);
    if (!enforcing || setxattr(path, "security.selinux", label, sizeof(label), 0) == 0 ||
        !streq(enforcing, "1"))
        return 0;
    error_format_errno(err, "cannot give %s the SELinux label %s", path, label);
    return error_hint(err,
                      "run the MPS supervisor privileged, and check that container-selinux is installed");
}

/* Leaves only the entry named `kept`, which may be NULL. */
static int empty_directory(const char *path, const char *kept, struct error *err)
{
    CLEANUP(strings_clear) strings names = {0};

    if (directory_make(path, 0755, err) < 0 || directory_list(path, &names, err) < 0)
        return -1;
    VEC_FOREACH(name, &names) {
        CLEANUP_FREE char *entry = path_join(path, *name);

        if (!streq(*name, kept) && directory_remove(entry, err) < 0)
            return -1;
    }
    return 0;
}

static bool is_mounted(const struct daemon_dir *dir, const char *path)
{
    struct stat outer, inner;

    return stat(dir->path, &outer) == 0 && stat(path, &inner) == 0 && outer.st_dev != inner.st_dev;
}

static int mount_memory(const struct daemon_dir *dir, const char *path, unsigned long flags,
                        const char *options, struct error *err)
{
    if (directory_make(path, 0755, err) < 0)
        return -1;
    if (is_mounted(dir, path) ||
        mount("gpucarve-mps", path, "tmpfs", MS_NOSUID | MS_NODEV | flags, options) == 0)
        return 0;
    error_format_errno(err, "cannot mount a tmpfs on %s", path);
    return error_hint(err, "run the MPS supervisor as root, in a privileged container");
}

static int unmount(const struct daemon_dir *dir, const char *path, struct error *err)
{
    if (is_mounted(dir, path) && umount2(path, MNT_DETACH | UMOUNT_NOFOLLOW) < 0)
        return error_errno(err, "cannot unmount %s", path);
    return 0;
}

/* The daemon is root, and must not follow its clients' links. Linux before 5.10 ignores the flag for that, so
 * the directory is emptied too. A guard's socket stays until the daemon replaces it. */
static int prepare_pipe(struct daemon_dir *dir, struct error *err)
{
    if (mount_memory(dir, dir->pipe, MS_NOSYMFOLLOW, PIPE_OPTIONS, err) < 0)
        return -1;
    daemon_dir_remove_false_socket(dir);
    if (empty_directory(dir->pipe, MPS_CONTROL_SOCKET, err) < 0 || open_to_containers(dir->pipe, err) < 0)
        return -1;
    replace_string(&dir->short_pipe, dir->pipe);
    if (strlen(dir->pipe) <= PIPE_PATH_LIMIT)
        return 0;
    close_fd(&dir->pipe_fd);
    if ((dir->pipe_fd = open(dir->pipe, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0)
        return error_errno(err, "cannot open %s", dir->pipe);
    free(dir->short_pipe);
    dir->short_pipe = xasprintf("/proc/%d/fd/%d", getpid(), dir->pipe_fd);
    return 0;
}

/* Its size, by default half of the memory, bounds the host memory that clients can pin. */
static int prepare_shm(const struct daemon_dir *dir, struct error *err)
{
    return mount_memory(dir, dir->shm, 0, NULL, err) < 0 ? -1 : open_to_containers(dir->shm, err);
}

/* The first file to have a name keeps it. */
static int add_link(const struct daemon_dir *dir, const char *name, const char *target, struct error *err)
{
    CLEANUP_FREE char *path = path_join(dir->driver, name);

    if (symlink(target, path) < 0 && errno != EEXIST)
        return error_errno(err, "cannot make the link %s", path);
    return 0;
}

static int link_libraries(const struct daemon_dir *dir, const char *root, const char *directory,
                          struct error *err)
{
    CLEANUP(strings_clear) strings names = {0};

    if (directory_list(directory, &names, err) < 0)
        return -1;
    VEC_FOREACH(name, &names) {
        if (!after_prefix(*name, "libcuda.") && !after_prefix(*name, "libnvidia-"))
            continue;

        CLEANUP_FREE char *relative = path_join(directory + strlen(root), *name);
        CLEANUP_FREE char *target = root_resolve(root, relative), *soname = NULL;

        if (target && elf_read_library(target, &soname) &&
            (add_link(dir, *name, target, err) < 0 || (soname && add_link(dir, soname, target, err) < 0)))
            return -1;
    }
    return 0;
}

static bool has_cuda(const struct daemon_dir *dir)
{
    CLEANUP_FREE char *cuda = path_join(dir->driver, "libcuda.so.1");

    return path_exists(cuda);
}

/* The root's own library directory would also bring its libc, which does not work with our dynamic loader. */
static int prepare_driver(const struct daemon_dir *dir, const char *root, struct error *err)
{
    CLEANUP(strings_clear) strings directories = driver_root_library_dirs(root);

    if (empty_directory(dir->driver, NULL, err) < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(programs); i++) {
        CLEANUP_FREE char *target = driver_root_program(root, programs[i]);

        if (!target) {
            error_format(err, ENOENT, "there is no %s in the driver root %s", programs[i], root);
            return error_hint(err, "install the driver's compute utilities, or correct --driver-root");
        }
        if (add_link(dir, programs[i], target, err) < 0)
            return -1;
    }
    VEC_FOREACH(directory, &directories)
        if (link_libraries(dir, root, *directory, err) < 0)
            return -1;

    /* Without it the daemon would answer, and only its server would fail. */
    if (!has_cuda(dir))
        return error_code(err, ENOENT, "there is no libcuda.so.1 in the driver root %s", root);
    return 0;
}

int daemon_dir_prepare(struct daemon_dir *dir, const char *driver_root, struct error *err)
{
    if (prepare_driver(dir, driver_root, err) < 0 || directory_make(dir->log, 0755, err) < 0 ||
        prepare_pipe(dir, err) < 0)
        return -1;
    daemon_dir_trim_logs(dir);
    return prepare_shm(dir, err);
}

int daemon_dir_follow_driver(const struct daemon_dir *dir, const char *driver_root, struct error *err)
{
    return has_cuda(dir) ? 0 : prepare_driver(dir, driver_root, err);
}

int daemon_dir_remove(struct daemon_dir *dir, struct error *err)
{
    close_fd(&dir->pipe_fd);
    if (unmount(dir, dir->pipe, err) < 0 || unmount(dir, dir->shm, err) < 0)
        return -1;
    return directory_remove(dir->path, err);
}

void daemon_dir_remove_false_socket(const struct daemon_dir *dir)
{
    CLEANUP_FREE char *path = path_join(dir->pipe, MPS_CONTROL_SOCKET);
    struct stat status;
    ERROR(ignored);

    if (lstat(path, &status) == 0 && !S_ISSOCK(status.st_mode))
        directory_remove(path, &ignored);
}

char *daemon_dir_output_path(const struct daemon_dir *dir)
{
    return path_join(dir->log, logs[0]);
}

char *daemon_dir_last_line(const struct daemon_dir *dir, const char *containing)
{
    for (size_t i = 0; i < COUNT_OF(logs); i++) {
        CLEANUP_FREE char *path = path_join(dir->log, logs[i]);
        CLEANUP(text_clear) struct text content = {0};
        ERROR(ignored);

        if (file_read(path, LOG_LIMIT, &content, &ignored) < 0)
            continue;

        CLEANUP(strings_clear) strings lines = strings_split(content.data, "\n");
        for (size_t j = lines.count; j-- > 0;)
            if (strstr(lines.items[j], containing))
                return one_line(lines.items[j]);
    }
    return NULL;
}

void daemon_dir_trim_logs(const struct daemon_dir *dir)
{
    for (size_t i = 0; i < COUNT_OF(logs); i++) {
        CLEANUP_FREE char *path = path_join(dir->log, logs[i]);
        struct stat status;

        if (stat(path, &status) == 0 && status.st_blocks * S_BLKSIZE > LOG_LIMIT && truncate(path, 0) < 0)
            return;
    }
}
