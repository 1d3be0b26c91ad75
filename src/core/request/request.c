#include "core/request/request.h"

#include "base/quantity.h"
#include "core/request/resource_names.h"

#include <sys/param.h>

uint64_t request_piece_mib(const struct request *request)
{
    const uint64_t card_mib = (uint64_t)80 * MIB_PER_GIB;
    const uint64_t *size = request->size.of;

    if (size_is_set(&request->size))
        return MAX(size[MEASURE_MEMORY], MAX(card_mib * size[MEASURE_FRACTION] / WHOLE_PPM,
                                             card_mib * size[MEASURE_COMPUTE] / 100));
    return resource_kind(request->resource_name) == RESOURCE_SLICES
               ? resource_slice_mib(request->resource_name)
               : card_mib;
}

/* Whole cards come first. Equal shares come next, because only the cards that the policy divides have
 * them. */
static uint64_t weight(const struct request *request)
{
    enum resource_kind kind = resource_kind(request->resource_name);

    if (size_is_set(&request->size) || kind == RESOURCE_SLICES)
        return request_piece_mib(request);
    return kind == RESOURCE_CARDS ? UINT64_MAX : UINT64_MAX - 1;
}

int request_compare(const struct request *a, const struct request *b)
{
    if (weight(a) != weight(b))
        return COMPARE(weight(b), weight(a));
    /* More offers can serve a request by size than one by name, so it goes later. */
    if (size_is_set(&a->size) != size_is_set(&b->size))
        return size_is_set(&a->size) ? 1 : -1;
    return COMPARE(b->count, a->count);
}
