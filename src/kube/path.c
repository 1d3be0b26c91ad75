#include "kube/path.h"

#include "base/http_status.h"
#include "base/text.h"

#include <ctype.h>
#include <event2/http.h>

char *kube_path(const char *format, ...)
{
    struct text path = {0};
    va_list values;

    va_start(values, format);
    for (const char *mark; (mark = strstr(format, "%s")); format = mark + 2) {
        const char *value = va_arg(values, const char *);
        CLEANUP_FREE char *escaped = allocated(evhttp_uriencode(value ? value : "", -1, false));

        text_add(&path, "%.*s%s", (int)(mark - format), format, escaped);
    }
    va_end(values);
    text_add(&path, "%s", format);
    return text_take(&path);
}

char *path_with(const char *path, const char *key, const char *value)
{
    CLEANUP_FREE char *parameter = kube_path("%s=%s", key, value);

    return xasprintf("%s%c%s", path, strchr(path, '?') ? '&' : '?', parameter);
}

unsigned path_take_number(char *path, const char *key, unsigned fallback)
{
    for (char *mark = path; (mark = strpbrk(mark, "?&")); mark++) {
        const char *digits = after_prefix(after_prefix(mark + 1, key), "=");

        if (!digits)
            continue;

        const char *next = strchr(digits, '&');
        unsigned number = (unsigned)strtoul(digits, NULL, 10);

        if (next)
            memmove(mark + 1, next + 1, strlen(next));
        else
            *mark = '\0';
        return number ? number : fallback;
    }
    return fallback;
}

int path_check(const char *path, struct error *err)
{
    for (const char *at = path; *at; at++)
        if (!isgraph((unsigned char)*at))
            return error_code(err, HTTP_BADREQUEST, "the path has a character that is not escaped");
    for (size_t length; *path == '/'; path += 1 + length) {
        length = strcspn(path + 1, "/?");
        if (length <= 2 && strspn(path + 1, ".") == length)
            return error_code(err, HTTP_BADREQUEST, "\"%.*s\" cannot be a name", (int)length, path + 1);
    }
    return 0;
}
