#include "core/card/utilization.h"

static const struct field slice_fields[] = {
    FIELD(struct slice_load, slice_id, "slice"),
    FIELD(struct slice_load, percent, "percent"),
    {0},
};

static const struct field process_fields[] = {
    FIELD(struct process_load, pid, "pid"),
    FIELD(struct process_load, slice_id, "slice"),
    FIELD(struct process_load, used_mib, "usedMiB"),
    FIELD(struct process_load, percent, "percent"),
    {0},
};

const struct field load_fields[] = {
    FIELD(struct load, used_mib, "usedMiB"),
    FIELD(struct load, percent, "percent"),
    FIELD_LIST(struct load, slices, "slices", slice_fields),
    FIELD_LIST(struct load, processes, "processes", process_fields),
    FIELD(struct load, tells_processes, "tellsProcesses"),
    FIELD(struct load, tells_work, "tellsWork"),
    {0},
};

void load_clear(struct load *load)
{
    fields_clear(load_fields, load);
}

int load_percent(const struct load *load, int slice_id)
{
    VEC_FOREACH(slice, &load->slices)
        if (slice->slice_id == slice_id)
            return slice->percent;
    return slice_id < 0 ? load->percent : LOAD_UNKNOWN;
}
