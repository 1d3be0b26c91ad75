#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#define READ_STEP 16384
#define LINE_LIMIT 65536
#define NAME_LIMIT 200

DEFINE_CLEANUP(DIR *, closedir)

void close_fd(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

char *path_join(const char *directory, const char *name)
{
    return xasprintf("%s%s%s", directory, has_suffix(directory, "/") ? "" : "/", name + strspn(name, "/"));
}

bool is_plain_name(const char *name)
{
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.";

    return name && *name && *name != '.' && strlen(name) <= NAME_LIMIT && !name[strspn(name, allowed)];
}

bool path_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

int file_read(const char *path, size_t limit, struct text *out, struct error *err)
{
    CLEANUP(close_fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
    CLEANUP(text_clear) struct text content = {0};
    size_t room = 0;
    ssize_t got;

    if (fd < 0)
        return error_errno(err, "cannot open %s", path);
    do {
        if (content.length == room) {
            room = MIN(MAX(2 * room, READ_STEP), limit + 1);
            content.data = allocated(realloc(content.data, room + 1));
        }
        got = TEMP_FAILURE_RETRY(read(fd, content.data + content.length, room - content.length));
        if (got < 0)
            return error_errno(err, "cannot read %s", path);
        content.length += (size_t)got;
        if (content.length > limit)
            return error_code(err, EFBIG, "%s is larger than the limit of %zu bytes", path, limit);
    } while (got);
    content.data[content.length] = '\0';
    *out = TAKE(content);
    return 0;
}

char *file_first_line(const char *path)
{
    CLEANUP(text_clear) struct text content = {0};
    ERROR(ignored);

    if (file_read(path, LINE_LIMIT, &content, &ignored) < 0)
        return NULL;
    return xstrndup(content.data, strcspn(content.data, "\n"));
}

static int write_new(const char *path, const char *content, mode_t mode, enum durability durability,
                     struct error *err)
{
    CLEANUP(close_fd) int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, mode);

    if (fd < 0)
        return error_errno(err, "cannot create %s", path);
    for (size_t left = strlen(content); left;) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, content, left));

        if (written < 0)
            return error_errno(err, "cannot write %s", path);
        content += written;
        left -= (size_t)written;
    }
    if (durability == FILE_DURABLE && fsync(fd) < 0)
        return error_errno(err, "cannot sync %s", path);
    return 0;
}

static int sync_parent(const char *path, struct error *err)
{
    CLEANUP_FREE char *copy = xstrdup(path);
    CLEANUP(close_fd) int fd = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (fd < 0 || fsync(fd) < 0)
        return error_errno(err, "cannot sync the directory of %s", path);
    return 0;
}

int file_replace(const char *path, const char *content, mode_t mode, enum durability durability,
                 struct error *err)
{
    CLEANUP_FREE char *temporary = xasprintf("%s.tmp", path);
    int result = write_new(temporary, content, mode, durability, err);

    if (result == 0 && rename(temporary, path) < 0)
        result = error_errno(err, "cannot replace %s", path);
    if (result < 0) {
        unlink(temporary);
        return -1;
    }
    return durability == FILE_DURABLE ? sync_parent(path, err) : 0;
}

int file_remove(const char *path, struct error *err)
{
    if (unlink(path) < 0 && errno != ENOENT)
        return error_errno(err, "cannot remove %s", path);
    return 0;
}

int directory_make(const char *path, mode_t mode, struct error *err)
{
    CLEANUP_FREE char *partial = xstrdup(path);

    for (char *slash = partial; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(partial, 0755); /* a failure that matters shows below */
        *slash = '/';
    }
    if (mkdir(path, mode) < 0 && errno != EEXIST)
        return error_errno(err, "cannot make the directory %s", path);
    return 0;
}

int directory_list(const char *path, strings *out, struct error *err)
{
    CLEANUP(closedirp) DIR *directory = opendir(path);

    if (!directory)
        return error_errno(err, "cannot list %s", path);
    for (const struct dirent *entry; (entry = readdir(directory));)
        if (!streq(entry->d_name, ".") && !streq(entry->d_name, ".."))
            VEC_PUSH(out, xstrdup(entry->d_name));
    strings_sort(out);
    return 0;
}

static int remove_entry(const char *path, UNUSED const struct stat *status, UNUSED int type,
                        UNUSED struct FTW *at)
{
    return remove(path);
}

int directory_remove(const char *path, struct error *err)
{
    if (nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT) < 0 && errno != ENOENT)
        return error_errno(err, "cannot remove %s", path);
    return 0;
}

strings directory_names(const char *path)
{
    strings names = {0};
    ERROR(ignored);

    if (path)
        directory_list(path, &names, &ignored);
    return names;
}
