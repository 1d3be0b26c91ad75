/* Says what keeps the pods that are in a waiting pod's way, and what the planner does about them. */
#include "view/why.h"

#include "core/eviction/obstacles.h"

#define NAMED_MAX 3

/* Only pieces that lie apart can be helped by a move. Gives NULL if the pod could go. */
static char *obstacle_of(const struct eviction_view *view, const json_t *pod, const json_t *waiting,
                         bool moves_help)
{
    CLEANUP_FREE char *preemption = preemption_obstacle(view, pod, waiting);
    CLEANUP_FREE char *move = moves_help ? move_obstacle(view, pod, waiting) : NULL;

    if (!preemption)
        return NULL;
    if (!moves_help || streq(move, preemption) || pod_priority(pod) > pod_priority(waiting))
        return TAKE(preemption);
    return xasprintf("%s, and %s", move ? move : "may be moved if it fits elsewhere", preemption);
}

void why_add_obstacles(const struct eviction_view *view, const json_t *waiting, struct why_answer *answer)
{
    size_t named = 0;

    JSON_FOREACH(entry, answer->waits_for) {
        const char *name = json_string_at(entry, "pod");
        CLEANUP_FREE char *key = xasprintf("%s/%s", json_string_at(entry, "namespace"), name);
        const json_t *pod = json_object_get(view->pods, key);
        CLEANUP_FREE char *obstacle =
            !pod ? NULL
            : json_at(pod, "leavingBy")
                ? xstrdup("is ending")
                : obstacle_of(view, pod, waiting, answer->verdict == VERDICT_FRAGMENTED);

        json_object_set_new(entry, "keptBy", json_string(obstacle));
        if (obstacle && named++ < NAMED_MAX)
            text_add(&answer->text, " Pod %s %s.", name, obstacle);
    }
}

void why_add_planner_news(const struct why_input *input, struct why_answer *answer)
{
    static const char *const reasons[] = {"Preempting", "MakingRoom", "NoRoomMade", NULL};
    const json_t *latest = latest_event(input->events, reasons);

    if (latest)
        text_add(&answer->text, " The planner says: %s.", json_string_at(latest, "message"));
}
