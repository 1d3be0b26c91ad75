#include "core/card/utilization.h"

static const struct field slice_fields[] = {
    FIELD(struct slice_utilization, slice_id, "slice"),
    FIELD(struct slice_utilization, percent, "percent"),
    {0},
};

static const struct field process_fields[] = {
    FIELD(struct process_utilization, pid, "pid"),
    FIELD(struct process_utilization, slice_id, "slice"),
    FIELD(struct process_utilization, used_mib, "usedMiB"),
    FIELD(struct process_utilization, percent, "percent"),
    {0},
};

const struct field utilization_fields[] = {
    FIELD(struct utilization, used_mib, "usedMiB"),
    FIELD(struct utilization, percent, "percent"),
    FIELD_LIST(struct utilization, slices, "slices", slice_fields),
    FIELD_LIST(struct utilization, processes, "processes", process_fields),
    FIELD(struct utilization, tells_processes, "tellsProcesses"),
    FIELD(struct utilization, hides_processes, "hidesProcesses"),
    FIELD(struct utilization, tells_work, "tellsWork"),
    {0},
};

void utilization_clear(struct utilization *utilization)
{
    fields_clear(utilization_fields, utilization);
}

int utilization_percent(const struct utilization *utilization, int slice_id)
{
    VEC_FOREACH(slice, &utilization->slices)
        if (slice->slice_id == slice_id)
            return slice->percent;
    return slice_id < 0 ? utilization->percent : UTILIZATION_UNKNOWN;
}
