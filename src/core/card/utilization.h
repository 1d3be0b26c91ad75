/* What a card is being used for, as NVML reports it at one moment. */
#pragma once

#include "base/fields.h"

/* For any amount of memory, and any percentage but that of a process. */
#define UTILIZATION_UNKNOWN (-1)

struct slice_utilization {
    int slice_id;
    int percent; /* of the time in which it was at work */
};

struct process_utilization {
    unsigned pid; /* in the host's namespace */
    int slice_id; /* below zero outside MIG mode */
    int used_mib;
    int percent; /* 0 also where the card does not tell: see `tells_work` */
};

struct utilization {
    int used_mib, percent;
    VEC(struct slice_utilization) slices;
    VEC(struct process_utilization) processes;
    bool tells_processes, tells_work; /* whether NVML lists the processes, and their utilization */
    bool hides_processes;             /* it refused one of its lists, such as that of MPS clients */
};

extern const struct field utilization_fields[];
void utilization_clear(struct utilization *utilization);

/* Of a slice, or below zero of the card. */
int utilization_percent(const struct utilization *utilization, int slice_id);
