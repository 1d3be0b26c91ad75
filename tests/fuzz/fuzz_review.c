/* Admission reviews, of pods, their updates and workloads. */
#include "core/admission/admission.h"
#include "core/admission/pod_edit.h"
#include "core/admission/review.h"
#include "support/fuzz.h"
#include "support/mutate_json.h"

DEFINE_JSON_MUTATOR

static void check_answer(json_t *answer)
{
    const char *message = json_string_at(answer, "response.status.message");

    REQUIRE(!message || is_printable(message));
    JSON_FOREACH(warning, json_at(answer, "response.warnings"))
        REQUIRE(is_printable(json_string_value(warning)));
    json_decref(answer);
}

static bool is_one_of(const char *key, const char *words)
{
    CLEANUP(strings_clear) strings list = strings_split(words, " ");

    return strings_contain(&list, key);
}

/* Whether the fields that gpucarve edits have their types, as in all that the API server sends. */
static bool is_typed(json_t *object)
{
    bool typed = json_is_object(object);
    const char *key;
    json_t *value;

    json_object_foreach(object, key, value) {
        if (is_one_of(key, "metadata annotations labels spec resources limits requests")) {
            typed &= is_typed(value);
        } else if (is_one_of(key, "containers initContainers resourceClaims claims env")) {
            typed &= json_is_array(value);
            JSON_FOREACH(element, value)
                typed &= is_typed(element);
        }
    }
    return typed;
}

/* The API server refuses such a pod, but only after the webhook has seen it. */
static bool repeats_a_name(const json_t *pod)
{
    json_auto_t *containers = pod_containers(pod);
    CLEANUP(strings_clear) strings names = {0};

    JSON_FOREACH(container, containers)
        if (!strings_add_once(&names, json_string_at(container, "name")))
            return true;
    return false;
}

/* The API server may call a webhook twice. */
static void check_second_pass(const struct admission *first, const struct admission_options *options)
{
    CLEANUP(admission_clear) struct admission second = {0};
    ERROR(err);

    REQUIRE(admission_decide(first->pod, options, &second, &err) == 0);
    REQUIRE(json_equal(first->pod, second.pod) && json_equal(first->templates, second.templates));
}

static void review_pod(const struct review *review, const struct admission_options *options)
{
    CLEANUP(admission_clear) struct admission admission = {0};
    ERROR(err);

    if (admission_decide(review->object, options, &admission, &err) < 0) {
        check_answer(review_refuse(review->uid, err.message));
        return;
    }
    check_answer(review_allow(review, admission.pod, &admission.warnings));
    if (is_typed(review->object) && !repeats_a_name(review->object))
        check_second_pass(&admission, options);
}

/* The controller reads the record of any pod that claims to have one. */
static void recover_needs(const json_t *pod, const struct admission_options *options)
{
    JSON_FOREACH(reference, json_at(pod, "spec.resourceClaims")) {
        json_auto_t *need = NULL;
        ERROR(err);

        if (pod_request_text(pod) && claim_template_named_by(reference))
            claim_template_recover(pod_request_text(pod), reference, options->claims, &need, &err);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct admission_options options = {.leave = &(strings){0},
                                        .claims = {.workarounds = size % 3 == 0, .flat = size % 3 == 1}};
    CLEANUP(review_clear) struct review review = {0};
    CLEANUP(admission_clear) struct admission workload = {0};
    ERROR(err);

    if (review_parse((const char *)data, size, &review, &err) < 0)
        return 0;
    review_pod(&review, &options);
    recover_needs(review.object, &options);
    admission_decide_workload(review.object, &options, &workload, &err);

    json_auto_t *updated = admission_reapply(review.object, review.old_object);

    check_answer(review_allow(&review, updated, &workload.warnings));
    return 0;
}
