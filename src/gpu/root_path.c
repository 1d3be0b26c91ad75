#include "gpu/root_path.h"

#include "base/file.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>

#define LINK_LIMIT 40

/* The kernel would follow an absolute link, such as those through Debian's /etc/alternatives, out of a root
 * that is mounted elsewhere. So the path is walked here, a name at a time. */
char *root_resolve(const char *root, const char *relative)
{
    CLEANUP_FREE char *ahead = xstrdup(relative), *walked = xstrdup("");
    unsigned links = 0;

    for (char *rest = ahead, *name; (name = strsep(&rest, "/"));) {
        if (streq(name, "..") && *walked)
            *strrchr(walked, '/') = '\0';
        if (!*name || streq(name, ".") || streq(name, ".."))
            continue;

        CLEANUP_FREE char *next = xasprintf("%s/%s", walked, name), *path = path_join(root, next);
        char target[PATH_MAX];
        ssize_t length = readlink(path, target, sizeof(target));

        if (length < 0 && errno == EINVAL) {
            replace_string(&walked, next);
            continue;
        }
        if (length <= 0 || ++links > LINK_LIMIT)
            return NULL;
        if (*target == '/')
            *walked = '\0';
        rest = xasprintf("%.*s/%s", (int)length, target, rest ? rest : "");
        free(ahead);
        ahead = rest;
    }
    return path_join(root, walked);
}

char *root_system_file(const char *root, const char *relative)
{
    CLEANUP_FREE char *path = path_join(root, relative);

    return path_exists(path) ? TAKE(path) : path_join("/", relative);
}
