#include "base/histogram.h"

const int64_t histogram_bounds_us[HISTOGRAM_BUCKETS] = {1000,   2500,    5000,    10000,    50000,
                                                        250000, 1000000, 2500000, 10000000, 30000000};

void histogram_observe(struct histogram *histogram, int64_t duration_us)
{
    histogram->count++;
    histogram->sum_us += duration_us;
    for (int i = 0; i < HISTOGRAM_BUCKETS; i++)
        histogram->buckets[i] += duration_us <= histogram_bounds_us[i];
}
