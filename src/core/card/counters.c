#include "core/card/counters.h"

#include <assert.h>

void counters_clear(struct counters *counters)
{
    for (unsigned i = 0; i < counters->count; i++)
        free(counters->names[i]);
    *counters = (struct counters){0};
}

unsigned counters_add(struct counters *counters, uint32_t total, const char *format, ...)
{
    struct text name = {0};
    va_list args;

    assert(counters->count < COUNTERS_MAX);
    va_start(args, format);
    text_vadd(&name, format, args);
    va_end(args);
    counters->names[counters->count] = text_take(&name);
    counters->total.of[counters->count] = total;
    return counters->count++;
}

bool counters_allow(const struct counters *counters, const struct usage *held, const struct usage *more)
{
    for (unsigned i = 0; i < counters->count; i++)
        if (more->of[i] && held->of[i] + more->of[i] > counters->total.of[i])
            return false;
    return true;
}

void usage_add(struct usage *sum, const struct usage *more)
{
    for (unsigned i = 0; i < COUNTERS_MAX; i++)
        sum->of[i] += more->of[i];
}
