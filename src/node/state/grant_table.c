#include "node/state/grant_table.h"

void grant_table_clear(struct grant_table *table)
{
    VEC_FOREACH(grant, &table->list) {
        grant_clear(*grant);
        free(*grant);
    }
    VEC_FREE(&table->list);
    grant_table_mark_complete(table);
}

void grant_table_mark_complete(struct grant_table *table)
{
    table->unverified = false;
    strings_clear(&table->lost);
    strings_clear(&table->unprepared);
    strings_clear(&table->not_foreign);
}

struct grant *grant_table_find(const struct grant_table *table, const char *uid)
{
    VEC_FOREACH(grant, &table->list)
        if (streq((*grant)->uid, uid))
            return *grant;
    return NULL;
}

bool grant_table_is_incomplete(const struct grant_table *table)
{
    return table->unverified || table->lost.count > 0;
}
