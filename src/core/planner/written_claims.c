#include "core/planner/written_claims.h"

#include "base/quantity.h"
#include "core/api/names.h"

#include <sys/param.h>

/* A step looks at one free offer. */
#define STEPS_MAX 2000
#define SELECTOR_LENGTH_MAX 1000

static bool is_any_offer(UNUSED const struct offer *offer)
{
    return true;
}

static bool is_plain_slice(const struct offer *offer)
{
    return offer->profile && offer->sharing == SHARING_NONE;
}

typedef bool offer_test(const struct offer *offer);

/* The C for the selectors of claim_device_classes. NULL for any other class. */
static offer_test *class_test(const json_t *alternative)
{
    const char *name = json_string_at(alternative, "deviceClassName");

    if (streq(name, CLASS_NAME))
        return is_any_offer;
    if (streq(name, "gpu.nvidia.com"))
        return offer_is_whole_card;
    return streq(name, "mig.nvidia.com") ? is_plain_slice : NULL;
}

json_t *request_alternatives(const json_t *request)
{
    json_t *listed = json_at(request, "firstAvailable");

    return listed ? json_incref(listed) : json_build("[O?]", json_at(request, "exactly"));
}

bool claim_wants_gpus(const json_t *devices)
{
    JSON_FOREACH(request, json_at(devices, "requests")) {
        json_auto_t *alternatives = request_alternatives(request);

        JSON_FOREACH(alternative, alternatives)
            if (class_test(alternative))
                return true;
    }
    return false;
}

unsigned alternative_count(const json_t *alternative)
{
    return (unsigned)MIN(MAX(json_integer_at(alternative, "count"), 1), CLAIM_PIECES_MAX + 1);
}

static int check_alternative(const json_t *alternative, struct error *err)
{
    if (!class_test(alternative))
        return error_set(err, "is not of one of gpucarve's classes for work");
    if (streq(json_string_at(alternative, "allocationMode"), "All") ||
        json_true_at(alternative, "adminAccess") || json_at(alternative, "capacity"))
        return error_set(err, "has allocationMode: All, adminAccess or capacity");
    JSON_FOREACH(selector, json_at(alternative, "selectors"))
        if (json_string_length(json_at(selector, "cel.expression")) > SELECTOR_LENGTH_MAX)
            return error_set(err, "has a selector of more than %d characters", SELECTOR_LENGTH_MAX);
    return 0;
}

int written_claims_add(struct written_claims *claims, const char *name, json_t *devices, struct error *err)
{
    JSON_FOREACH(constraint, json_at(devices, "constraints"))
        if (!json_string_at(constraint, "matchAttribute"))
            return error_set(err, "has a constraint other than matchAttribute");
    JSON_FOREACH(request, json_at(devices, "requests")) {
        json_auto_t *alternatives = request_alternatives(request);
        unsigned most = 0;

        JSON_FOREACH(alternative, alternatives) {
            if (check_alternative(alternative, err) < 0)
                return -1;
            most = MAX(most, alternative_count(alternative));
        }
        claims->pieces += most;
    }
    if (claims->pieces > CLAIM_PIECES_MAX || !json_array_size(json_at(devices, "requests")))
        return error_set(err, "asks for no device, or brings the pod to more than %d", CLAIM_PIECES_MAX);
    claims->specs = claims->specs ? claims->specs : json_object();
    json_object_set(claims->specs, name, devices);
    return 0;
}

void written_claims_clear(struct written_claims *claims)
{
    json_decref(TAKE(claims->specs));
}

/* What the snapshot keeps of the attributes that core/dra/device.c writes. A slice's uuid changes. */
static json_t *attributes_of(const struct fit_card *card, const struct offer *offer)
{
    bool sliced = offer->profile;

    return json_build("{s:s,s:s,s:s,s:s,s:i,s:o*,s:s?,s:s?,s:s*,s:s?,s:o?,s:n,s:n}", "type",
                      sliced ? "mig" : "gpu", "sharing", sharing_name(offer->sharing), "productName",
                      card->product, "architecture", card->architecture, "index", (int)card->index,
                      "driverVersion", cel_version(card->driver_version), "profile",
                      sliced ? offer->profile->name : NULL, "parentUUID", sliced ? card->uuid : NULL, "uuid",
                      sliced ? NULL : card->uuid, "resourceName", offer->resource_name, "shares",
                      offer->shares ? json_integer(offer->shares) : NULL, "closed", "order");
}

static json_t *device_of(const struct fit_card *card, const struct offer *offer)
{
    return json_build("{s:s,s:{s:o,s:{s:o*}},s:{s:{s:o?}}}", "driver", DRIVER_NAME, "attributes", DRIVER_NAME,
                      attributes_of(card, offer), "resource.kubernetes.io", "numaNode",
                      card->numa_node ? json_integer(card->numa_node - 1) : NULL, "capacity", DRIVER_NAME,
                      "memory", offer->memory_mib ? json_real((double)(offer->memory_mib * MIB)) : NULL);
}

bool is_of_our_class(const json_t *alternative)
{
    return class_test(alternative);
}

static enum cel_result evaluate_all(json_t *selectors, json_t *variables)
{
    enum cel_result all = CEL_TRUE;

    JSON_FOREACH(selector, selectors) {
        const json_t *expression = json_at(selector, "cel.expression");
        enum cel_result one =
            json_is_string(expression) && json_string_length(expression) <= SELECTOR_LENGTH_MAX
                ? cel_evaluate(json_string_value(expression), variables)
                : CEL_UNKNOWN;

        if (one == CEL_FALSE)
            return one;
        all = one == CEL_UNKNOWN ? one : all;
    }
    return all;
}

enum cel_result alternative_may_select(const json_t *alternative, const json_t *class,
                                       const struct fit_card *card, const struct offer *offer)
{
    static const char *const of_one_card[] = {"uuid", "parentUUID", "index", "driverVersion"};
    offer_test *is_of_class = class_test(alternative);

    if (is_of_class ? !is_of_class(offer) : !class)
        return CEL_FALSE;

    json_auto_t *variables = json_build("{s:o}", "device", device_of(card, offer));
    json_t *attributes = json_at(variables, "device.attributes");

    json_object_del(attributes, "resource.kubernetes.io");
    for (size_t i = 0; i < COUNT_OF(of_one_card); i++)
        json_object_del(json_object_get(attributes, DRIVER_NAME), of_one_card[i]);

    enum cel_result by_class =
        is_of_class ? CEL_TRUE : evaluate_all(json_at(class, "spec.selectors"), variables);
    enum cel_result by_claim =
        by_class == CEL_FALSE ? by_class : evaluate_all(json_at(alternative, "selectors"), variables);

    return by_claim == CEL_TRUE ? by_class : by_claim;
}

/* One request of one claim. */
struct demand {
    const char *claim;
    const json_t *spec, *request;
    size_t position;
};

struct pick {
    const struct demand *demand;
    const json_t *alternative;
    size_t subrequest;
    const struct offer *offer;
    json_t *device;
};

struct search {
    struct written_claims *claims;
    struct fit_node node;
    VEC(struct demand) demands;
    VEC(struct pick) picks;
    unsigned steps;
};

static bool passes_selectors(struct search *search, const struct pick *pick)
{
    json_auto_t *variables = json_build("{s:O}", "device", pick->device);

    JSON_FOREACH(selector, json_at(pick->alternative, "selectors")) {
        const char *expression = json_string_at(selector, "cel.expression");
        enum cel_result result = expression ? cel_evaluate(expression, variables) : CEL_UNKNOWN;

        if (result == CEL_UNKNOWN)
            search->claims->unknown_selector = expression;
        if (result != CEL_TRUE)
            return false;
    }
    return true;
}

static bool constraint_covers(const json_t *constraint, const struct pick *pick)
{
    const char *request = json_string_at(pick->demand->request, "name");

    JSON_FOREACH(name, json_at(constraint, "requests")) {
        const char *rest = request ? after_prefix(json_string_value(name), request) : NULL;

        if (rest && (!*rest || streq(after_prefix(rest, "/"), json_string_at(pick->alternative, "name"))))
            return true;
    }
    return !json_array_size(json_at(constraint, "requests"));
}

/* `name` is such as "gpu.nvidia.com/parentUUID". */
static const json_t *attribute_named(const json_t *device, const char *name)
{
    size_t length = strcspn(name, "/");
    const json_t *domain = json_object_getn(json_at(device, "attributes"), name, length);
    const json_t *value = name[length] ? json_object_get(domain, name + length + 1) : NULL;

    return json_is_null(value) ? NULL : value;
}

static bool passes_constraints(const struct search *search, const struct pick *pick)
{
    JSON_FOREACH(constraint, json_at(pick->demand->spec, "constraints")) {
        const char *name = json_string_at(constraint, "matchAttribute");
        const json_t *value = attribute_named(pick->device, name);

        if (!constraint_covers(constraint, pick))
            continue;
        VEC_FOREACH(earlier, &search->picks)
            if (earlier->demand->claim == pick->demand->claim && constraint_covers(constraint, earlier) &&
                !json_equal(value, attribute_named(earlier->device, name)))
                return false;
        if (!value)
            return false;
    }
    return true;
}

static bool serve_demands(struct search *search, size_t first);

/* Picks `count` more offers for one alternative, skipping the node's first `skipped`. */
static bool pick_offers(struct search *search, struct pick pick, unsigned count, size_t skipped)
{
    offer_test *is_of_class = class_test(pick.alternative);
    size_t number = 0;

    if (!count)
        return serve_demands(search, (size_t)(pick.demand - search->demands.items) + 1);
    VEC_FOREACH(card, &search->node.cards)
        VEC_FOREACH(offer, &card->offers->list) {
            if (number++ < skipped || !is_of_class(offer) || !fit_is_free(card, offer) ||
                search->steps++ >= STEPS_MAX)
                continue;

            json_auto_t *device = device_of(card, offer);

            pick.device = device;
            pick.offer = offer;
            if (!passes_selectors(search, &pick) || !passes_constraints(search, &pick))
                continue;
            VEC_PUSH(&search->picks, pick);
            fit_card_hold(card, offer, NULL);
            if (pick_offers(search, pick, count - 1, number))
                return true;
            fit_card_release(card, offer);
            search->picks.count--;
        }
    return false;
}

static bool serve_demands(struct search *search, size_t first)
{
    if (first == search->demands.count)
        return true;

    const struct demand *demand = &search->demands.items[first];
    json_auto_t *alternatives = request_alternatives(demand->request);

    JSON_FOREACH(alternative, alternatives)
        if (pick_offers(search, (struct pick){demand, alternative, .subrequest = alternative_index},
                        alternative_count(alternative), 0))
            return true;
    return false;
}

json_t *written_claims_search(struct written_claims *claims, const struct fit_node *node)
{
    struct search search = {.claims = claims, .node = fit_node_copy(node)};
    const char *name;
    json_t *spec;

    json_object_foreach(claims->specs, name, spec)
        JSON_FOREACH(request, json_at(spec, "requests"))
            VEC_PUSH(&search.demands, {name, spec, request, request_index});

    json_t *devices = serve_demands(&search, 0) ? json_array() : NULL;

    VEC_FOREACH(pick, &search.picks)
        json_array_append_new(devices, json_build("{s:s,s:s,s:i,s:i}", "name", pick->offer->name, "claim",
                                                  pick->demand->claim, "request", (int)pick->demand->position,
                                                  "subrequest", (int)pick->subrequest));
    VEC_FREE(&search.picks);
    VEC_FREE(&search.demands);
    fit_node_clear(&search.node);
    return devices;
}
