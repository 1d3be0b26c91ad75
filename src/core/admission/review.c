#include "core/admission/review.h"

#include "base/base64.h"
#include "base/http_status.h"
#include "base/json_patch.h"
#include "base/json_salvage.h"

int review_parse(const char *data, size_t length, struct review *out, struct error *err)
{
    if (json_salvage(JSON_VALUES_MAX, data, length, &out->json, NULL, err) < 0)
        return -1;

    const json_t *request = json_at(out->json, "request");
    json_t *old_object = json_at(request, "oldObject");

    out->uid = json_string_at(request, "uid");
    out->namespace = json_string_at(request, "namespace");
    out->object = json_at(request, "object");
    out->old_object = json_is_object(old_object) ? old_object : NULL;
    out->dry_run = json_true_at(request, "dryRun");
    if (!out->uid || !out->namespace || !json_is_object(out->object))
        return error_set(err, "not an AdmissionReview: its request lacks a uid, a namespace or an object");
    return 0;
}

void review_clear(struct review *review)
{
    json_decref(TAKE(*review).json);
}

static json_t *wrap(json_t *response)
{
    return json_build("{s:s, s:s, s:o}", "apiVersion", "admission.k8s.io/v1", "kind", "AdmissionReview",
                      "response", response);
}

json_t *review_allow(const struct review *review, json_t *admitted, const strings *warnings)
{
    json_t *response = json_build("{s:s, s:b}", "uid", review->uid, "allowed", true);
    json_auto_t *patch = json_patch_between(review->object, admitted);

    if (json_array_size(patch)) {
        CLEANUP_FREE char *printed = json_print(patch);
        CLEANUP_FREE char *encoded = base64_encode(printed);

        json_object_update_new(response,
                               json_build("{s:s, s:s}", "patchType", "JSONPatch", "patch", encoded));
    }
    VEC_FOREACH(warning, warnings) {
        /* The API server returns a warning in an HTTP header, so it must be one line. */
        CLEANUP_FREE char *line = shortened(one_line(*warning));

        json_array_append_new(json_ensure(response, "warnings", json_array()), json_from_text(line));
    }
    return wrap(response);
}

json_t *review_refuse(const char *uid, const char *message)
{
    /* It quotes the pod, and ends up in events and on terminals. */
    CLEANUP_FREE char *line = one_line(message);

    return wrap(json_build("{s:s, s:b, s:{s:i, s:o}}", "uid", uid, "allowed", false, "status", "code",
                           HTTP_STATUS_BAD_REQUEST, "message", json_from_text(line)));
}
