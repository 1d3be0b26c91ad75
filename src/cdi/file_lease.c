#include "cdi/file_lease.h"

#include "base/file.h"
#include "base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* Writes once, padded to the old length, so that the file is valid JSON even if we are killed before
 * truncating it. */
static int overwrite(int fd, const char *content)
{
    struct stat status;

    if (fstat(fd, &status) < 0)
        return -1;

    CLEANUP_FREE char *padded = xasprintf("%-*s", (int)status.st_size, content);
    size_t length = strlen(padded);

    if (fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, (off_t)length) < 0 && errno != EOPNOTSUPP)
        return -1;
    if (pwrite(fd, padded, length, 0) != (ssize_t)length)
        return -1;
    return ftruncate(fd, (off_t)strlen(content));
}

static int lease_and_fill(int fd, const char *path, const char *content, struct error *err)
{
    if (fcntl(fd, F_SETLEASE, F_WRLCK) < 0) {
        error_format_errno(err, "cannot take a lease on %s", path);
        return error_hint(err, "use a local file system, with the sysctl fs.leases-enable on");
    }
    if (overwrite(fd, content) < 0 || fchmod(fd, 0644) < 0)
        return error_errno(err, "cannot write %s", path);
    return 0;
}

int file_lease_install(const char *path, const char *content, struct error *err)
{
    CLEANUP_FREE char *temporary = xasprintf("%s.tmp", path);

    unlink(temporary);

    int fd = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (fd < 0)
        return error_errno(err, "cannot create %s", temporary);
    if (lease_and_fill(fd, temporary, content, err) < 0) {
        close_fd(&fd);
    } else if (rename(temporary, path) < 0) {
        error_format_errno(err, "cannot replace %s", path);
        close_fd(&fd);
    }
    return fd;
}

bool file_lease_has_readers(int fd)
{
    return fcntl(fd, F_GETLEASE) != F_WRLCK;
}

void file_lease_release(int fd, const char *content)
{
    if (overwrite(fd, content) < 0)
        log_error("cannot refresh the spec for its readers: %s", strerror(errno));
    close(fd);
}
