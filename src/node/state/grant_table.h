/* The node's grants, in memory. node/cards/ledger_edit.h changes them, together with their files. */
#pragma once

#include "core/ledger/ledger.h"

struct grant_table {
    VEC(struct grant *) list;
    bool unverified; /* the daemon has just started, and has yet to check the list against the running pods */
    strings lost;    /* the UIDs of claims that were prepared, and whose grants have to be rebuilt */
    strings unprepared; /* claims that the kubelet has unprepared during that rebuild */

    /* The offers that, by the last daemon's ResourceSlices, were not slices of others. */
    strings not_foreign;
};

void grant_table_clear(struct grant_table *table);
/* NULL if there is none. */
struct grant *grant_table_find(const struct grant_table *table, const char *uid);
/* Whether pods may be using pieces that the table lacks. Nothing on a card may be undone meanwhile. */
bool grant_table_is_incomplete(const struct grant_table *table);
void grant_table_mark_complete(struct grant_table *table);
