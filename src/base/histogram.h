/* Running totals of one kind of call, for the metrics. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define TALLY_BUCKETS 10

extern const int64_t tally_bounds_us[TALLY_BUCKETS];

struct tally {
    uint64_t count, failures;
    int64_t total_us;
    uint64_t within[TALLY_BUCKETS]; /* how many took at most each bound */
};

void tally_add(struct tally *tally, bool succeeded, int64_t took_us);
