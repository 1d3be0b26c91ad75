#include "base/error.h"

#include "base/text.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* The variadic arguments of the calling function, formatted. */
#define FORMATTED(format)                                                                                    \
    ({                                                                                                       \
        char *text_;                                                                                         \
        va_list args_;                                                                                       \
        va_start(args_, format);                                                                             \
        int length_ = vasprintf(&text_, format, args_);                                                      \
        va_end(args_);                                                                                       \
        shortened(allocated(length_ < 0 ? NULL : text_));                                                    \
    })

static void replace(struct error *err, int code, char *message)
{
    free(err->message);
    *err = (struct error){message, code};
}

void error_format(struct error *err, int code, const char *format, ...)
{
    replace(err, code, FORMATTED(format));
}

void error_format_errno(struct error *err, const char *format, ...)
{
    int code = errno;
    CLEANUP_FREE char *context = FORMATTED(format);

    replace(err, code, xasprintf("%s: %s", context, strerror(code)));
}

void error_prefix(struct error *err, const char *format, ...)
{
    CLEANUP_FREE char *context = FORMATTED(format);

    replace(err, err->code, xasprintf("%s: %s", context, err->message));
}

void error_suffix(struct error *err, const char *format, ...)
{
    CLEANUP_FREE char *hint = FORMATTED(format);

    replace(err, err->code, xasprintf("%s\n  %s", err->message, hint));
}

void error_clear(struct error *err)
{
    replace(err, 0, NULL);
}
