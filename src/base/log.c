#include "base/log.h"

#include "base/json.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

static const char *const level_names[] = {
    [LOG_LEVEL_INFO] = "info",
    [LOG_LEVEL_WARNING] = "warning",
    [LOG_LEVEL_ERROR] = "error",
};

static bool as_json;

void log_as_json(void)
{
    as_json = true;
}

void log_line(enum log_level level, const char *format, ...)
{
    CLEANUP(text_clear) struct text message = {0};
    char fingerprint[sizeof("2000-01-01T00:00:00")];
    struct timespec now;
    struct tm utc;
    va_list args;

    va_start(args, format);
    text_vadd(&message, format, args);
    va_end(args);

    clock_gettime(CLOCK_REALTIME, &now);
    strftime(fingerprint, sizeof(fingerprint), "%FT%T", gmtime_r(&now.tv_sec, &utc));

    CLEANUP_FREE char *time = xasprintf("%s.%03ldZ", fingerprint, now.tv_nsec / 1000000);
    CLEANUP_FREE char *line = one_line(message.data);

    if (!as_json) {
        fprintf(stderr, "%s %s: %s\n", time, level_names[level], line);
        return;
    }

    json_auto_t *entry = json_build("{s:s,s:s,s:o}", "time", time, "level", level_names[level], "message",
                                    json_from_text(line));
    CLEANUP_FREE char *printed = json_print(entry);

    fprintf(stderr, "%s\n", printed);
}
