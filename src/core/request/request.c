#include "core/request/request.h"

#include "base/quantity.h"
#include "core/request/resource_names.h"

#include <sys/param.h>

/* About how many MiB a piece is. Cards come first, and then equal shares, which only their own cards have. */
static uint64_t weight(const struct request *request)
{
    const uint64_t card_mib = (uint64_t)80 * MIB_PER_GIB; /* for sizes that are parts of a card */
    const uint64_t *size = request->size.of;
    enum resource_kind kind = resource_kind(request->resource_name);

    if (size_is_set(&request->size))
        return MAX(size[MEASURE_MEMORY], MAX(card_mib * size[MEASURE_FRACTION] / WHOLE_PPM,
                                             card_mib * size[MEASURE_COMPUTE] / 100));
    if (kind == RESOURCE_SLICES)
        return resource_slice_mib(request->resource_name);
    return kind == RESOURCE_CARDS ? UINT64_MAX : UINT64_MAX - 1;
}

int request_compare(const struct request *a, const struct request *b)
{
    if (weight(a) != weight(b))
        return COMPARE(weight(b), weight(a));
    /* A size has more ways to be served than a name has. */
    if (size_is_set(&a->size) != size_is_set(&b->size))
        return size_is_set(&a->size) ? 1 : -1;
    return COMPARE(b->count, a->count);
}
