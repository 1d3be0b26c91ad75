/* A histogram of durations, from 1 ms to 30 s, with cumulative buckets as Prometheus has them. */
#pragma once

#include <stdint.h>

#define HISTOGRAM_BUCKETS 10

extern const int64_t histogram_bounds_us[HISTOGRAM_BUCKETS];

/* A zeroed one is empty. */
struct histogram {
    uint64_t count;
    int64_t sum_us;
    uint64_t buckets[HISTOGRAM_BUCKETS]; /* how many durations were at most each bound */
};

void histogram_observe(struct histogram *histogram, int64_t duration_us);
