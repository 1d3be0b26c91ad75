#include "gpu/file_fingerprint.h"

#include <sys/stat.h>

void stamp_add_file(struct text *stamp, const char *path)
{
    struct stat status;

    if (stat(path, &status) < 0)
        text_add(stamp, "-\n");
    else
        text_add(stamp, "%ju %ju %jd.%ld\n", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino,
                 (intmax_t)status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}
