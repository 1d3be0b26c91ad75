#include "cdi/spec_dir.h"

#include "base/yaml.h"
#include "cdi/host_spec.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define LINK_NAME "gpucarve.json"
#define STORE_NAME ".gpucarve"
#define SPEC_NAME "spec"

static const char *const standard_dirs[] = {"/etc/cdi", "/var/run/cdi"};

/* The lock file has two locks, a byte each. */
enum {
    TURN_BYTE,
    WRITER_BYTE
};

static int lock_byte(const struct spec_dir *dir, off_t byte, int command, short type)
{
    return fcntl(dir->lock_fd, command, &(struct flock){.l_type = type, .l_start = byte, .l_len = 1});
}

int spec_dir_open(const char *path, struct spec_dir *out, struct error *err)
{
    CLEANUP_FREE char *store = path_join(path, STORE_NAME), *lock = path_join(store, "lock");

    if (directory_make(store, 0755, err) < 0)
        return -1;
    *out = (struct spec_dir){
        .path = xstrdup(path),
        .link = path_join(path, LINK_NAME),
        .store = xstrdup(store),
        .spec = path_join(store, SPEC_NAME),
        .problem = path_join(store, "problem"),
    };
    out->lock_fd = open(lock, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (out->lock_fd < 0 || lock_byte(out, TURN_BYTE, F_OFD_SETLKW, F_WRLCK) < 0)
        return error_errno(err, "cannot lock %s", lock);
    return lock_byte(out, WRITER_BYTE, F_OFD_SETLK, F_WRLCK) == 0;
}

void spec_dir_end_turn(const struct spec_dir *dir)
{
    lock_byte(dir, TURN_BYTE, F_OFD_SETLK, F_UNLCK);
}

void spec_dir_close(struct spec_dir *dir)
{
    if (dir->path)
        close_fd(&dir->lock_fd);
    free(dir->path);
    free(dir->link);
    free(dir->store);
    free(dir->spec);
    free(dir->problem);
    *dir = (struct spec_dir){0};
}

/* The runtimes' watchers ignore a file's creation, but not a rename within the directory. */
int spec_dir_announce(const struct spec_dir *dir, struct error *err)
{
    CLEANUP_FREE char *name = xasprintf(STORE_NAME "-%d.tmp", getpid()),
                      *temporary = path_join(dir->path, name);

    if ((symlink(STORE_NAME "/" SPEC_NAME, temporary) < 0 && errno != EEXIST) ||
        rename(temporary, dir->link) < 0) {
        error_format_errno(err, "cannot make the link %s", dir->link);
        unlink(temporary);
        return -1;
    }
    return 0;
}

static bool same_file(const char *a, const char *b)
{
    struct stat first, second;

    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static void add_specs(strings *paths, const char *directory, const char *own)
{
    CLEANUP(strings_clear) strings names = {0};
    ERROR(missing);

    directory_list(directory, &names, &missing);
    VEC_FOREACH(name, &names)
        if ((has_suffix(*name, ".json") || has_suffix(*name, ".yaml")) && !streq(*name, own))
            VEC_PUSH(paths, path_join(directory, *name));
}

strings spec_dir_neighbours(const struct spec_dir *dir)
{
    strings paths = {0};

    add_specs(&paths, dir->path, LINK_NAME);
    for (size_t i = 0; i < COUNT_OF(standard_dirs); i++)
        if (same_file(dir->path, standard_dirs[i]))
            add_specs(&paths, standard_dirs[1 - i], NULL);
    return paths;
}

static bool is_conflicting(const char *path)
{
    CLEANUP(text_clear) struct text content = {0};
    CLEANUP(yaml_clear) struct yaml spec = {0};
    struct stat status;
    ERROR(unreadable);

    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return false;
    /* The spec of another `cdi serve`. If each read the other's, they would trigger each other's checks
     * for ever. */
    if (has_suffix(path, "/" LINK_NAME))
        return true;
    if (file_read(path, SPEC_SIZE_LIMIT, &content, &unreadable) < 0 ||
        !strstr(content.data, HOST_SPEC_KIND) ||
        yaml_read(path, content.data, content.length, &spec, &unreadable) < 0)
        return false;

    const struct yaml *kind = yaml_get(&spec, "kind");

    return kind && streq(kind->text, HOST_SPEC_KIND);
}

int spec_dir_check_conflicts(const struct spec_dir *dir, struct error *err)
{
    CLEANUP(strings_clear) strings paths = spec_dir_neighbours(dir);
    CLEANUP(text_clear) struct text found = {0};

    VEC_FOREACH(path, &paths)
        if (is_conflicting(*path))
            text_join(&found, ", ", "%s", *path);
    if (!found.length)
        return 0;
    return error_set(err,
                     "another spec of the kind " HOST_SPEC_KIND
                     " makes runtimes refuse devices or use stale ones: %s\n"
                     "  remove it, and stop what writes it, such as nvidia-cdi-refresh.path and "
                     "nvidia-cdi-refresh.service",
                     found.data);
}
