#include "cli/duration.h"

#include "base/time_text.h"

int duration_parse(const char *option, const char *text, int least_s, int64_t *out, struct error *err)
{
    if (duration_from_text(text, out) && *out >= least_s)
        return 0;
    return error_set(err,
                     "--%s cannot be \"%s\"; write a time from %ds to 3650d, such as 30s, 5m, 12h or 90d",
                     option, text, least_s);
}
