#include "base/histogram.h"

const int64_t tally_bounds_us[TALLY_BUCKETS] = {1000,   2500,    5000,    10000,    50000,
                                                250000, 1000000, 2500000, 10000000, 30000000};

void tally_add(struct tally *tally, bool succeeded, int64_t took_us)
{
    tally->count++;
    tally->failures += !succeeded;
    tally->total_us += took_us;
    for (int i = 0; i < TALLY_BUCKETS; i++)
        tally->within[i] += took_us <= tally_bounds_us[i];
}
