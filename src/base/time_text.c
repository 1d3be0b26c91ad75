#include "base/time_text.h"

#include <time.h>

#define DAY_S (24 * 60 * 60)
#define DURATION_MAX_S (3650.0 * DAY_S)

/* Reads one number and its unit. Returns what follows them, or NULL. */
static const char *add_part(const char *text, double *sum)
{
    static const struct {
        const char *suffix;
        double seconds;
    } units[] = {{"ms", 0.001}, {"s", 1}, {"m", 60}, {"h", 60 * 60}, {"d", DAY_S}};
    size_t length = strspn(text, "0123456789.");
    CLEANUP_FREE char *digits = xstrndup(text, length);
    char *end;
    double count = strtod(digits, &end);

    for (size_t i = 0; length && !*end && i < COUNT_OF(units); i++)
        if (after_prefix(text + length, units[i].suffix)) {
            *sum += count * units[i].seconds;
            return text + length + strlen(units[i].suffix);
        }
    return NULL;
}

bool duration_from_text(const char *text, int64_t *seconds)
{
    double sum = 0;

    do
        text = text ? add_part(text, &sum) : NULL;
    while (text && *text);
    if (!text || sum > DURATION_MAX_S)
        return false;
    *seconds = (int64_t)sum;
    return true;
}

int64_t timestamp_seconds(const char *text)
{
    struct tm parts = {0};

    return text && streq(strptime(text, "%Y-%m-%dT%H:%M:%S", &parts), "Z") ? timegm(&parts) : 0;
}
