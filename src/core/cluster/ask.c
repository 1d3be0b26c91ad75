#include "core/cluster/ask.h"

#include "base/format.h"
#include "base/quantity.h"
#include "core/card/product_glob.h"
#include "core/request/card_selector.h"

#include <inttypes.h>

static int compare_wants(const void *left, const void *right)
{
    return request_compare(((const struct want *)left)->request, ((const struct want *)right)->request);
}

struct ask ask_of(const struct pod_request *pod_request)
{
    struct ask ask = {.annotations = &pod_request->annotations, .models = json_object()};

    VEC_FOREACH(entry, &pod_request->containers) {
        if (pod_request_owner(pod_request, entry->claim) != entry)
            continue;
        VEC_FOREACH(request, &entry->asked.wanted)
            VEC_PUSH(&ask.wants, {request, entry->asked.wanted.count == 1});
    }
    VEC_SORT(&ask.wants, compare_wants);
    return ask;
}

void ask_clear(struct ask *ask)
{
    VEC_FREE(&ask->wants);
    json_decref(TAKE(ask->models));
}

const char *ask_annotation(const struct ask *ask, const char *name)
{
    CLEANUP_FREE char *key = ask->annotations->given ? xasprintf(KEY_PREFIX "%s", name) : NULL;

    return key ? json_string_value(json_object_get(ask->annotations->given, key)) : NULL;
}

const char *ask_rules_out(const struct ask *ask, const struct cluster_card *card)
{
    const char *globs = ask_annotation(ask, "product"), *versions = ask_annotation(ask, "driver-version");
    const char *uuids = ask_annotation(ask, "uuid");

    if (globs && !json_object_get(ask->models, card->product))
        json_object_set_new(ask->models, card->product, json_boolean(product_matches(globs, card->product)));
    if (json_is_false(json_object_get(ask->models, card->product)))
        return "product";
    if (versions && !card_selector_allows_driver(versions, card->driver_version))
        return "driver-version";
    return uuids && !card_selector_allows_uuid(uuids, card->uuid) ? "uuid" : NULL;
}

static bool needs_hardware(const struct want *want)
{
    const struct request *request = want->request;

    return request->isolation == ISOLATION_HARDWARE ||
           (size_is_set(&request->size) && (request->count > 1 || !want->alone));
}

bool want_suits(const struct ask *ask, const struct want *want, const struct listed *offer)
{
    const struct request *request = want->request;
    bool sized = size_is_set(&request->size);

    if (sized ? !offer->sized || !streq(offer->family, request->resource_name)
              : !streq(offer->resource_name, request->resource_name))
        return false;
    if (needs_hardware(want) || (ask->annotations->group && !sized))
        return offer->sharing == SHARING_NONE;
    if (request->isolation == ISOLATION_MPS)
        return offer->sharing == SHARING_MPS;
    return want->alone || offer->sharing != SHARING_MPS;
}

bool want_selects(const struct ask *ask, const struct want *want, const struct listed *offer)
{
    const struct request *request = want->request;
    struct fit fit = {needs_hardware(want) ? offer->hardware_above : offer->fit.above, offer->fit.up_to};

    if (!want_suits(ask, want, offer))
        return false;
    if (size_is_set(&request->size))
        return fit_serves(&fit, &request->size);
    return offer->sharing == SHARING_NONE || offer->shares == request->count ||
           (!offer->shares && request->count == 1);
}

char *format_size(const struct size *size)
{
    CLEANUP_FREE char *memory = quantity_from_mib(size->of[MEASURE_MEMORY]);
    struct text text = {0};

    if (size->of[MEASURE_MEMORY])
        text_add(&text, "%s", memory);
    if (size->of[MEASURE_FRACTION])
        text_join(&text, " and ", "%.4g%% of a card", 100.0 * (double)size->of[MEASURE_FRACTION] / WHOLE_PPM);
    if (size->of[MEASURE_COMPUTE])
        text_join(&text, " and ", "%" PRIu64 "%% of a card's compute", size->of[MEASURE_COMPUTE]);
    return text_take(&text);
}

char *format_request(const struct request *request)
{
    CLEANUP_FREE char *size = format_size(&request->size);
    bool plain = streq(request->resource_name, RESOURCE_GPU);
    struct text text = {0};

    if (!*size && plain)
        return request->count == 1 ? xstrdup("a whole card") : xasprintf("%u whole cards", request->count);
    if (!*size)
        return xasprintf("%u of %s", request->count, request->resource_name);
    if (request->count > 1)
        text_add(&text, "%u pieces of ", request->count);
    text_add(&text, "%s%s%s", size, plain ? "" : " on ", plain ? "" : request->resource_name);
    return text_take(&text);
}

char *format_ask(const struct ask *ask)
{
    CLEANUP(strings_clear) strings parts = {0};

    VEC_FOREACH(want, &ask->wants)
        VEC_PUSH(&parts, format_request(want->request));
    return format_list(&parts, 4);
}
