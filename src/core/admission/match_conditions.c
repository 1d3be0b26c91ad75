#include "core/admission/match_conditions.h"

#include "core/request/annotations.h"
#include "core/request/resource_names.h"

/* These CEL fragments test a key called `k`. */
#define IS_OURS "k.startsWith('" KEY_PREFIX "')"
#define IS_GPU "k.startsWith('" RESOURCE_PREFIX "') && !k.matches('" FOREIGN_RESOURCE_PATTERN "')"
#define IS_NOT " && k != '%s'"

/* These take the name of a pod. */
#define SCHEDULER_OF "%s.?spec.?schedulerName.orValue('')"
#define HAS_DEFAULT_SCHEDULER SCHEDULER_OF " in ['', '" DEFAULT_SCHEDULER "']"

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

/* Adds the test for the annotations with which `object` asks KAI for a GPU: those in `leave`, or the others.
 */
static void add_kai_test(struct text *cel, const char *object, const strings *leave, bool left)
{
    static const char *const keys[] = {KAI_FRACTION, KAI_MEMORY, KAI_DEVICES};
    CLEANUP(text_clear) struct text tests = {0};

    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (strings_contain(leave, keys[i]) == left)
            text_join(&tests, " || ", "k == '%s'", keys[i]);
    if (strings_contain(leave, KAI_MEMORY) == left)
        text_join(&tests, " || ",
                  "k.startsWith('" KAI_CONTAINER_PREFIX "') && k.contains('" KAI_CONTAINER_MEMORY "')");
    text_join(cel, " || ", "%s.?metadata.?annotations.orValue({}).exists(k, %s)", object,
              tests.data ? tests.data : "false");
}

/* The test for KAI's and Volcano's spellings that are not in `leave`, and with `priority` for HAMi's too. */
static char *peer_test(const char *pod, const strings *leave, const struct peer_settings *peers,
                       bool priority)
{
    CLEANUP(text_clear) struct text limits = {0};
    struct text cel = {0};

    add_kai_test(&cel, pod, leave, false);
    for (enum volcano_limit limit = 0; limit < VOLCANO_LIMIT_COUNT; limit++)
        if (!strings_contain(leave, volcano_name(peers, limit)))
            text_join(&limits, " || ", "k == '%s' && c.resources.limits[k] != '0'",
                      volcano_name(peers, limit));
    if (priority && !strings_contain(leave, HAMI_PRIORITY) && !strings_contain(leave, RESOURCE_GPU))
        text_join(&limits, " || ", "k == '" HAMI_PRIORITY "'");
    if (limits.data)
        text_add(&cel,
                 " || [%s.?spec.?containers.orValue([]), %s.?spec.?initContainers.orValue([])].exists(list, "
                 "list.exists(c, c.?resources.?limits.orValue({}).exists(k, %s)))",
                 pod, pod, limits.data);
    return cel.data;
}

static void add_replaced_test(struct text *cel, const char *pod, const struct peer_settings *peers)
{
    VEC_FOREACH(name, &peers->replaced_schedulers)
        text_add(cel, " || " SCHEDULER_OF " == '%s'", pod, *name);
}

/* A pod that stays with another scheduler does not match, so that an outage of gpucarve cannot block it. */
char *filter_for_pods(const strings *leave, const struct peer_settings *peers)
{
    CLEANUP_FREE char *asks_peer = peer_test("object", leave, peers, true);
    struct text cel = {0};

    add_pod_test(&cel, "object", leave);
    add_replaced_test(&cel, "object", peers);
    text_add(&cel, " || " HAS_DEFAULT_SCHEDULER " && (%s)", "object", asks_peer);
    return cel.data;
}

char *filter_for_left_pods(const strings *leave, const struct peer_settings *peers)
{
    CLEANUP_FREE char *asks_peer = peer_test("object", leave, peers, false),
                      *served = filter_for_pods(leave, peers);
    CLEANUP(text_clear) struct text left_to_kai = {0};

    add_kai_test(&left_to_kai, "object", leave, true);
    return xasprintf("(" HAS_DEFAULT_SCHEDULER " ? %s : (%s)) && !(%s)", "object", left_to_kai.data,
                     asks_peer, served);
}

bool filter_leaves(const char *filter, const char *name)
{
    CLEANUP_FREE char *exception = xasprintf(IS_NOT, name);

    return filter && strstr(filter, exception);
}

char *filter_for_workloads(const strings *leave, const struct peer_settings *peers)
{
    CLEANUP_FREE char *asks_peer = peer_test("pod", leave, peers, true);
    CLEANUP(text_clear) struct text template = {0};
    struct text cel = {0};

    add_metadata_test(&cel, "object");
    add_kai_test(&cel, "object", leave, false);
    add_pod_test(&template, "pod", leave);
    add_replaced_test(&template, "pod", peers);
    add_kai_test(&template, "pod", leave, true);
    text_add(&template, " || %s", asks_peer);
    text_add(&cel,
             " || [object.?spec.?jobTemplate.orValue(object).?spec.?template.orValue({})].exists(pod, %s)",
             template.data);
    return cel.data;
}

char *filter_for_pod_updates(void)
{
    /* The update that lifts the planner's gate is the planner's own. */
    return xstrdup(
        "object.spec.?schedulerName.orValue('') != oldObject.spec.?schedulerName.orValue('') || '" KEY_REQUEST
        "' in oldObject.?metadata.?annotations.orValue({}) && object.spec != oldObject.spec && "
        "!(oldObject.spec.?schedulingGates.orValue([]).exists(g, g.name == '" PLANNER_GATE
        "') && !has(object.spec.schedulingGates))");
}
