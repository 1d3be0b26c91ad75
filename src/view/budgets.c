#include "view/budgets.h"

#include "base/format.h"
#include "core/budget/quota.h"

json_t *budgets_to_json(json_t *quotas)
{
    CLEANUP(caps_clear) caps list = caps_read(quotas, NULL);
    json_t *all = json_array();

    VEC_FOREACH(cap, &list)
        json_array_append_new(
            all, json_build("{s:O,s:O,s:s,s:O?,s:s,s:I,s:o?,s:I}", "namespace",
                            json_at(cap->quota, "metadata.namespace"), "quota",
                            json_at(cap->quota, "metadata.name"), "resource", cap->key, "product",
                            json_at(cap->quota, "product"), "unit", cap->resource ? "count" : "MiB", "limit",
                            (json_int_t)cap->limit, "used",
                            cap_reported_use(cap) < 0 ? NULL : json_integer(cap_reported_use(cap)), "waiting",
                            json_integer_at(cap->quota, "report.waiting")));
    return all;
}

strings budgets_format(json_t *quotas)
{
    CLEANUP(caps_clear) caps list = caps_read(quotas, NULL);
    strings lines = {0};

    VEC_FOREACH(cap, &list) {
        CLEANUP_FREE char *used =
            cap_reported_use(cap) < 0 ? xstrdup("?") : cap_format(cap, cap_reported_use(cap));
        CLEANUP_FREE char *limit = cap_format(cap, cap->limit);
        const char *product = json_string_at(cap->quota, "product"),
                   *fault = json_string_at(cap->quota, "fault");
        int waiting = (int)json_integer_at(cap->quota, "report.waiting");
        struct text line = {0};

        text_add(&line, "%s/%s: %s of %s %s", json_string_at(cap->quota, "metadata.namespace"),
                 json_string_at(cap->quota, "metadata.name"), used, limit, cap->key);
        if (product)
            text_add(&line, " on %s", product);
        if (fault)
            text_add(&line, " (%s)", fault);
        if (waiting)
            text_add(&line, "; %d pod%s wait%s", waiting, PLURAL(waiting), waiting == 1 ? "s" : "");
        VEC_PUSH(&lines, text_take(&line));
    }
    return lines;
}
