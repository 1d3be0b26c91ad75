/* Draws the status as text. status_columns.c measures the columns, and status_text.c draws them. All text in
 * it is printable ASCII, so its length is its width. */
#pragma once

#include "core/cluster/health.h"
#include "view/card_layout.h"
#include "view/status.h"
#include "view/status_totals.h"

#define NAME_COLUMNS_MIN 12

/* The width of each column. */
struct columns {
    int card, free, largest, piece;
    size_t bar, pods;
    bool terse; /* a piece's label is its size alone */
};

struct status_page {
    const struct snapshot *snapshot;
    const struct status_scope *scope;
    const struct status_style *style;
    struct columns columns;
    struct status_totals totals;
    struct text text;
};

/* Fills in the columns and the totals. */
void status_measure(struct status_page *page);
size_t columns_before_piece(const struct columns *columns);

/* "NAMESPACE/NAME", or only the name in the style's home namespace. */
char *status_pod_name(const struct status_page *page, const char *namespace, const char *name);
/* Its pods or, if it has none, the claim itself. */
strings status_holder_names(const struct status_page *page, const struct fit_holder *holder);
/* "30Gi", "3 shares" or "-". */
char *format_free(const struct card_layout *layout);
