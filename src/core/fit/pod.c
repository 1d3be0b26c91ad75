#include "core/fit/pod.h"

#include "core/card/product_glob.h"
#include "core/request/card_selector.h"
#include "core/request/peer_annotations.h"

static int compare_requests(const void *left, const void *right)
{
    const struct fit_request *a = left, *b = right;

    return request_compare(a->request, b->request);
}

struct fit_pod fit_pod_make(const struct pod_request *pod_request, bool flat)
{
    const json_t *annotations = pod_request->annotations.given;
    struct fit_pod pod = {
        .product = json_string_value(json_object_get(annotations, KEY_PREFIX "product")),
        .driver_version = json_string_value(json_object_get(annotations, KEY_PREFIX "driver-version")),
        .uuid = json_string_value(json_object_get(annotations, KEY_PREFIX "uuid")),
        .product_cache = json_object(),
    };
    CLEANUP_FREE char *gputypes = gputype_describe(annotations);

    if (gputypes) {
        pod.gputype_annotations = annotations;
        pod.gputype_text = pod.product ? xasprintf("%s and %s", pod.product, gputypes) : TAKE(gputypes);
        pod.product = pod.gputype_text;
    }
    VEC_FOREACH(entry, &pod_request->containers) {
        struct filter_context context = {.alone = entry->asked.wanted.count == 1,
                                         .in_group = pod_request->annotations.group,
                                         .flat = flat};

        if (pod_request_owner(pod_request, entry->claim) != entry)
            continue;
        VEC_FOREACH(request, &entry->asked.wanted)
            VEC_PUSH(&pod.requests, {request, entry->claim, context, fit_filter(request, context)});
    }
    VEC_SORT(&pod.requests, compare_requests);
    return pod;
}

void fit_pod_clear(struct fit_pod *pod)
{
    VEC_FREE(&pod->requests);
    json_decref(TAKE(pod->product_cache));
    free(TAKE(pod->gputype_text));
}

void fit_pod_flatten(struct fit_pod *pod, const char *claim)
{
    VEC_FOREACH(each, &pod->requests)
        if (streq(each->claim, claim)) {
            each->context.flat = true;
            each->filter = fit_filter(each->request, each->context);
        }
}

static bool matches_product(const struct fit_pod *pod, const char *product)
{
    if (!pod->gputype_annotations)
        return product_matches(pod->product, product);

    const char *globs = json_string_value(json_object_get(pod->gputype_annotations, KEY_PREFIX "product"));

    return (!globs || product_matches(globs, product)) && gputype_allows(pod->gputype_annotations, product);
}

/* Matching compiles a regular expression, which is too slow to do for each card of a large cluster. */
static bool allows_product(const struct fit_pod *pod, const char *product)
{
    if (!json_object_get(pod->product_cache, product))
        json_object_set_new(pod->product_cache, product, json_boolean(matches_product(pod, product)));
    return json_is_true(json_object_get(pod->product_cache, product));
}

enum card_mismatch fit_pod_mismatch(const struct fit_pod *pod, const struct fit_card *card)
{
    if (pod->product && !allows_product(pod, card->product))
        return MISMATCH_PRODUCT;
    if (pod->driver_version && !card_selector_allows_driver(pod->driver_version, card->driver_version))
        return MISMATCH_DRIVER_VERSION;
    return pod->uuid && !card_selector_allows_uuid(pod->uuid, card->uuid) ? MISMATCH_UUID : MISMATCH_NONE;
}
