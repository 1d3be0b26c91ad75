#include "core/card/size.h"

#include "base/quantity.h"

#include <string.h>

bool size_is_set(const struct size *size)
{
    return !size_equal(size, &(struct size){0});
}

bool size_equal(const struct size *a, const struct size *b)
{
    return memcmp(a->of, b->of, sizeof(a->of)) == 0;
}

static bool size_within(const struct size *size, const struct size *bound)
{
    for (int m = 0; m < MEASURE_COUNT; m++)
        if (size->of[m] > bound->of[m])
            return false;
    return true;
}

bool fit_serves(const struct fit *fit, const struct size *wanted)
{
    return size_within(wanted, &fit->up_to) && !size_within(wanted, &fit->above);
}

bool fits_meet(const struct fit *a, const struct fit *b)
{
    struct size most;

    for (int m = 0; m < MEASURE_COUNT; m++)
        most.of[m] = a->up_to.of[m] < b->up_to.of[m] ? a->up_to.of[m] : b->up_to.of[m];
    return fit_serves(a, &most) && fit_serves(b, &most);
}

uint64_t rated_mib(uint64_t usable_mib)
{
    uint64_t whole = (usable_mib + MIB_PER_GIB - 1) / MIB_PER_GIB * MIB_PER_GIB;

    return usable_mib * 100 >= whole * 95 ? whole : usable_mib;
}
