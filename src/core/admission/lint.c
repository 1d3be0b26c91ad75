#include "core/admission/lint.h"

#include "core/request/annotations.h"
#include "core/request/resource_names.h"

/* HAMi's and KAI's. */
static const struct {
    const char *key, *counterpart;
} foreign_annotations[] = {
    {"nvidia.com/use-gputype", "the annotation " KEY_PREFIX "product"},
    {"nvidia.com/nouse-gputype", "the annotation " KEY_PREFIX "product"},
    {"nvidia.com/use-gpuuuid", "the annotation " KEY_PREFIX "uuid"},
    {"nvidia.com/nouse-gpuuuid", "the annotation " KEY_PREFIX "uuid"},
    {"gpu-fraction", "the annotation " KEY_PREFIX "fraction"},
    {"gpu-memory", "the limit " RESOURCE_PREFIX "gpu_memory"},
};

static int refuse_misplaced(const char *key, const char *place, struct error *err)
{
    error_format(err, 0, "%s has no effect as %s", key, place);
    return error_hint(err, "move it to %s",
                      annotation_is_known(key) ? "the pod's metadata.annotations"
                                               : "the container's resources.limits");
}

int lint_metadata(const json_t *pod, strings *warnings, struct error *err)
{
    json_t *annotations = json_at(pod, "metadata.annotations"), *value;
    const char *key;

    json_object_foreach(annotations, key, value)
        if (resource_size_spelling(key))
            return refuse_misplaced(key, "an annotation", err);
    json_object_foreach(json_at(pod, "metadata.labels"), key, value)
        if ((resource_size_spelling(key) || annotation_is_known(key)) && !json_object_get(annotations, key))
            return refuse_misplaced(key, "a label", err);

    for (size_t i = 0; i < COUNT_OF(foreign_annotations); i++)
        if (json_object_get(annotations, foreign_annotations[i].key))
            strings_add(warnings, "gpucarve does not read the annotation %s; see %s",
                        foreign_annotations[i].key, foreign_annotations[i].counterpart);
    return 0;
}

int lint_resources(const json_t *container, const strings *leave, strings *warnings, struct error *err)
{
    json_t *limits = json_at(container, "resources.limits"), *value;
    const char *name;

    json_object_foreach(limits, name, value)
        if (annotation_is_known(name))
            return refuse_misplaced(name, "a limit", err);
    if (json_object_get(limits, RESOURCE_PREFIX "priority"))
        strings_add(warnings, RESOURCE_PREFIX "priority is HAMi's: the pod waits for a node that offers it");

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
