#include "core/api/plan.h"

/* A plan has a few members, a name for each of at most 32 devices, and some refused nodes. */
#define PLAN_VALUES_MAX 100

json_t *claim_plan(const json_t *claim)
{
    const char *text = json_string_value(json_object_get(json_at(claim, "metadata.annotations"), KEY_PLAN));
    json_auto_t *plan = NULL;
    ERROR(ignored);

    if (!text || json_parse_up_to(PLAN_VALUES_MAX, text, strlen(text), &plan, &ignored) < 0)
        return NULL;
    return json_is_object(plan) ? TAKE(plan) : NULL;
}

char *plan_node_label(const char *node)
{
    json_auto_t *hash = json_digest_printed(node);

    return xstrdup(json_string_value(hash));
}
