/* The status as a picture: measured in picture_measure.c, then drawn in picture.c. All text that goes into it
 * is printable, so its length is its width. */
#pragma once

#include "core/cluster/room.h"
#include "view/status.h"

#define NAME_COLUMNS_MIN 12

/* The width of each column. */
struct columns {
    int card, free, largest, piece;
    size_t bar, pods;
    bool terse; /* a piece's label is its size alone */
};

struct totals {
    size_t nodes, cards;
    uint64_t memory_mib, free_mib, largest_mib;
};

struct picture {
    const struct snapshot *snapshot;
    const struct status_scope *scope;
    const struct status_style *style;
    struct columns columns;
    struct totals totals;
    struct text text;
};

/* Fills in the columns and the totals. */
void picture_measure(struct picture *picture);
size_t columns_before_piece(const struct columns *columns);

/* Without the namespace that goes without saying. */
char *picture_pod_name(const struct picture *picture, const char *namespace, const char *name);
/* Its pods or, if it has none, the claim itself. */
strings picture_holder_names(const struct picture *picture, const struct holder *holder);
/* "30Gi", "3 shares" or "-". */
char *format_free(const struct room *room);
