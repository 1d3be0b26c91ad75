/* What a card is being used for, as NVML reports it at one moment. */
#pragma once

#include "base/fields.h"

/* For any amount of memory, and any percentage but that of a process. */
#define LOAD_UNKNOWN (-1)

struct slice_load {
    int slice_id;
    int percent; /* of the time in which it was at work */
};

struct process_load {
    unsigned pid; /* in the host's namespace */
    int slice_id; /* below zero outside MIG mode */
    int used_mib;
    int percent; /* 0 also where the card does not tell: see `tells_work` */
};

struct load {
    int used_mib, percent;
    VEC(struct slice_load) slices;
    VEC(struct process_load) processes;
    bool tells_processes, tells_work; /* NVML lists the processes; and the work of each */
};

extern const struct field load_fields[];
void load_clear(struct load *load);

/* Of a slice, or below zero of the card. */
int load_percent(const struct load *load, int slice_id);
