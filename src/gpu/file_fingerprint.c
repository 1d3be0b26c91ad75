#include "gpu/file_fingerprint.h"

#include <sys/stat.h>

void fingerprint_add_file(struct text *fingerprint, const char *path)
{
    struct stat status;

    if (stat(path, &status) < 0)
        text_add(fingerprint, "-\n");
    else
        text_add(fingerprint, "%ju %ju %jd.%ld\n", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino,
                 (intmax_t)status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}
