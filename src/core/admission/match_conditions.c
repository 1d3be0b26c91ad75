#include "core/admission/match_conditions.h"

#include "core/request/annotations.h"
#include "core/request/resource_names.h"

/* These CEL fragments test a key called `k`. */
#define IS_OURS "k.startsWith('" KEY_PREFIX "')"
#define IS_GPU "k.startsWith('" RESOURCE_PREFIX "') && !k.matches('" FOREIGN_RESOURCE_PATTERN "')"
#define IS_NOT " && k != '%s'"

/* Adds the test of whether the metadata of `object` holds a size or a request annotation. Any annotation
 * under gpucarve.io/ counts, so that the webhook can refuse a misspelt one. */
static void add_metadata_test(struct text *cel, const char *object)
{
    CLEANUP(text_clear) struct text sizes = {0}, annotations = {0};

    for (const struct size_spelling *spelling = size_spellings; spelling->name; spelling++)
        text_join(&sizes, ", ", "'%s'", spelling->name);
    for (size_t i = 0; annotation_key(i); i++)
        text_join(&annotations, ", ", "'%s'", annotation_key(i));
    text_join(cel, " || ", "%s.?metadata.?annotations.orValue({}).exists(k, " IS_OURS " || k in [%s])",
              object, sizes.data);
    text_join(cel, " || ", "%s.?metadata.?labels.orValue({}).exists(k, k in [%s, %s])", object, sizes.data,
              annotations.data);
}

static void add_pod_test(struct text *cel, const char *pod, const strings *leave)
{
    CLEANUP(text_clear) struct text left = {0};

    VEC_FOREACH(name, leave)
        text_add(&left, IS_NOT, *name);
    add_metadata_test(cel, pod);
    text_add(cel,
             " || [%s.?spec.?containers.orValue([]), %s.?spec.?initContainers.orValue([])].exists(list, "
             "list.exists(c, [c.?resources.?limits.orValue({}), c.?resources.?requests.orValue({})].exists("
             "amounts, amounts.exists(k, " IS_OURS " || " IS_GPU "%s && amounts[k] != '0'))))",
             pod, pod, left.data ? left.data : "");
}

char *filter_for_pods(const strings *leave)
{
    struct text cel = {0};

    add_pod_test(&cel, "object", leave);
    return cel.data;
}

bool filter_leaves(const char *filter, const char *name)
{
    CLEANUP_FREE char *exception = xasprintf(IS_NOT, name);

    return filter && strstr(filter, exception);
}

char *filter_for_workloads(const strings *leave)
{
    CLEANUP(text_clear) struct text template = {0};
    struct text cel = {0};

    add_metadata_test(&cel, "object");
    add_pod_test(&template, "pod", leave);
    text_add(&cel,
             " || [object.?spec.?jobTemplate.orValue(object).?spec.?template.orValue({})].exists(pod, %s)",
             template.data);
    return cel.data;
}

char *filter_for_pod_updates(void)
{
    /* The update that lifts the planner's gate is the planner's own. */
    return xstrdup("'" KEY_REQUEST
                   "' in oldObject.?metadata.?annotations.orValue({}) && object.spec != oldObject.spec && "
                   "!(oldObject.spec.?schedulingGates.orValue([]).exists(g, g.name == '" PLANNER_GATE
                   "') && !has(object.spec.schedulingGates))");
}
