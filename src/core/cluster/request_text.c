#include "core/cluster/request_text.h"

#include "base/format.h"
#include "base/quantity.h"

#include <inttypes.h>

char *format_size(const struct size *size)
{
    CLEANUP_FREE char *memory = quantity_from_mib(size->of[MEASURE_MEMORY]);
    struct text text = {0};

    if (size->of[MEASURE_MEMORY])
        text_add(&text, "%s", memory);
    if (size->of[MEASURE_FRACTION])
        text_join(&text, " and ", "%.4g%% of a card", 100.0 * (double)size->of[MEASURE_FRACTION] / WHOLE_PPM);
    if (size->of[MEASURE_COMPUTE])
        text_join(&text, " and ", "%" PRIu64 "%% of a card's compute", size->of[MEASURE_COMPUTE]);
    return text_take(&text);
}

static char *format_request(const struct request *request)
{
    CLEANUP_FREE char *size = format_size(&request->size);
    bool plain = streq(request->resource_name, RESOURCE_GPU);
    struct text text = {0};

    if (!*size && plain)
        return request->count == 1 ? xstrdup("a whole card") : xasprintf("%u whole cards", request->count);
    if (!*size)
        return xasprintf("%u of %s", request->count, request->resource_name);
    if (request->count > 1)
        text_add(&text, "%u pieces of ", request->count);
    text_add(&text, "%s%s%s", size, plain ? "" : " on ", plain ? "" : request->resource_name);
    return text_take(&text);
}

char *format_requests(const struct fit_pod *pod)
{
    CLEANUP(strings_clear) strings parts = {0};

    VEC_FOREACH(each, &pod->requests)
        VEC_PUSH(&parts, format_request(each->request));
    return format_list(&parts, 4);
}
