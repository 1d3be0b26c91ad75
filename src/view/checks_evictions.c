/* The check for what the planner wrote on a Node to make room, and did not take away. */
#include "view/doctor_checks.h"

#include "base/format.h"
#include "core/api/reservation.h"
#include "core/cluster/trimmed_objects.h"
#include "core/eviction/eviction_plan.h"
#include "core/planner/objects.h"

/* Allows for a change of leader, and for clocks that differ. */
#define SLACK_S 30

json_t *trim_node_for_doctor(json_t *node)
{
    const char *text = object_annotation(node, KEY_RESERVED);
    json_auto_t *reservation = annotation_object(text);
    json_t *trimmed = planner_trim_node(node);

    if (text)
        json_object_set_new(trimmed, "reservedUntil", json_integer(json_integer_at(reservation, "until")));
    json_object_set_new(trimmed, "evictionPlans", eviction_plans_of_node(node));
    return trimmed;
}

static bool has_reserved_taint(const json_t *node)
{
    JSON_FOREACH(taint, json_at(node, "taints"))
        if (streq(json_string_at(taint, "key"), RESERVED_TAINT))
            return true;
    return false;
}

/* A plan lasts as long as its pods take to end, but the leader renews its rooms' reservations meanwhile. */
static bool is_pursued(const json_t *plan, const json_t *reserved_nodes, int64_t now_s)
{
    JSON_FOREACH(room, json_at(plan, "rooms"))
        if (json_object_get(reserved_nodes, json_string_at(room, "node")))
            return true;
    return json_integer_at(plan, "since") / 1000 > now_s - SLACK_S;
}

static strings overdue_annotations(const json_t *node, const json_t *reserved_nodes, int64_t now_s)
{
    strings keys = {0};
    const char *id;
    json_t *plan;

    if (json_at(node, "reservedUntil") &&
        !json_object_get(reserved_nodes, json_string_at(node, "metadata.name")))
        strings_add(&keys, KEY_RESERVED);
    json_object_foreach(json_at(node, "evictionPlans"), id, plan)
        if (!is_pursued(plan, reserved_nodes, now_s))
            VEC_PUSH(&keys, eviction_plan_key(id));
    return keys;
}

void check_evictions(report *findings, json_t *nodes, int64_t now_s)
{
    json_auto_t *reserved = json_object();
    size_t before = findings->count;

    JSON_FOREACH(node, nodes)
        if (json_integer_at(node, "reservedUntil") > now_s - SLACK_S)
            json_object_set_new(reserved, json_string_at(node, "metadata.name"), json_true());
    JSON_FOREACH(node, nodes) {
        const char *name = json_string_at(node, "metadata.name");
        CLEANUP(strings_clear) strings keys = overdue_annotations(node, reserved, now_s);
        CLEANUP_FREE char *list = format_list(&keys, CHECK_NAMED_MAX), *words = strings_join(&keys, "- ");

        if (has_reserved_taint(node) && !json_object_get(reserved, name)) {
            report_add(findings, CHECK_EVICTIONS, LEVEL_PROBLEM,
                       "the taint " RESERVED_TAINT " keeps pods off %s after its reservation has run out",
                       name);
            report_hint(findings,
                        "see that the controller or that node's daemon runs, or run \"kubectl taint node "
                        "%s " RESERVED_TAINT "-\"",
                        name);
        }
        if (keys.count && findings->count - before < CHECK_NAMED_MAX) {
            report_add(findings, CHECK_EVICTIONS, LEVEL_WARNING,
                       "%s still has a reservation or an eviction plan after its time: %s", name, list);
            report_hint(findings, "see that the controller runs, or run \"kubectl annotate node %s %s-\"",
                        name, words);
        }
    }
    report_pass(findings, CHECK_EVICTIONS, "no node has a reservation or an eviction plan after its time");
}
