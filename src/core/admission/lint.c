#include "core/admission/lint.h"

#include "core/request/annotations.h"
#include "core/request/resource_names.h"

static int refuse_misplaced(const char *key, const char *place, struct error *err)
{
    error_format(err, 0, "%s has no effect as %s", key, place);
    return error_hint(err, "move it to %s",
                      annotation_is_known(key) ? "the pod's metadata.annotations"
                                               : "the container's resources.limits");
}

int lint_metadata(const json_t *pod, struct error *err)
{
    json_t *annotations = json_at(pod, "metadata.annotations"), *value;
    const char *key;

    json_object_foreach(annotations, key, value)
        if (resource_size_spelling(key))
            return refuse_misplaced(key, "an annotation", err);
    json_object_foreach(json_at(pod, "metadata.labels"), key, value)
        if ((resource_size_spelling(key) || annotation_is_known(key)) && !json_object_get(annotations, key))
            return refuse_misplaced(key, "a label", err);
    return 0;
}

static bool is_asked(const json_t *limits, const char *name, const strings *leave)
{
    const char *amount = json_string_value(json_object_get(limits, name));

    return amount && !amount_is_zero(amount) && !strings_contain(leave, name);
}

static bool has_memory(const json_t *limits)
{
    for (const struct size_spelling *spelling = size_spellings; spelling->name; spelling++)
        if (spelling->measure != MEASURE_COMPUTE && is_asked(limits, spelling->name, &(strings){0}))
            return true;
    return amounts_equal(json_string_value(json_object_get(limits, RESOURCE_GPUCORES)), "100");
}

int lint_resources(const json_t *container, const strings *leave, strings *warnings, struct error *err)
{
    json_t *limits = json_at(container, "resources.limits"), *value;
    const char *name;

    json_object_foreach(limits, name, value)
        if (annotation_is_known(name))
            return refuse_misplaced(name, "a limit", err);
    if (is_asked(limits, RESOURCE_GPUCORES, leave) && !has_memory(limits))
        strings_add(warnings, RESOURCE_GPUCORES
                    " with no memory gets a part of the card's memory, where HAMi gives all of "
                    "it; add " RESOURCE_GPUMEM " to say how much");

    json_object_foreach(json_at(container, "resources.requests"), name, value) {
        const char *limit = json_string_value(json_object_get(limits, name));

        if (annotation_is_known(name))
            return refuse_misplaced(name, "a request", err);
        if (resource_kind(name) == RESOURCE_FOREIGN || strings_contain(leave, name) ||
            amounts_equal(json_string_value(value), limit ? limit : "0"))
            continue;
        if (!limit)
            return refuse_misplaced(name, "a request alone", err);
        error_format(err, 0, "the request and the limit of %s differ, and a piece has one size", name);
        return error_hint(err, "keep only the limit");
    }
    return 0;
}

int lint_workload(const json_t *workload, const json_t *template, struct error *err)
{
    const char *key;
    json_t *value;

    json_object_foreach(json_at(workload, "metadata.annotations"), key, value) {
        if (resource_size_spelling(key))
            return refuse_misplaced(key, "an annotation", err);
        if (annotation_is_known(key) && !json_object_get(json_at(template, "metadata.annotations"), key)) {
            error_format(err, 0, "%s has no effect on the workload itself", key);
            return error_hint(err, "move it to the annotations of its pod template");
        }
    }
    return 0;
}
