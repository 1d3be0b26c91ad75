#include "core/dra/claim.h"

#include "base/quantity.h"
#include "core/dra/device.h"
#include "core/fit/filter.h"

#include <inttypes.h>
#include <sys/param.h>

#define SHARES_SUBREQUEST "shares"
#define ATTRIBUTES "device.attributes[\"" DRIVER_NAME "\"]"

/* Every condition is CEL on `a`, the device's attributes. */
#define AND(condition, ...) text_join((condition), " && ", __VA_ARGS__)

/* JSON's escapes are all valid in CEL. */
char *cel_string(const char *text)
{
    json_auto_t *json = json_from_text(text);

    return allocated(json_dumps(json, JSON_ENCODE_ANY));
}

static json_t *selector(const char *expression)
{
    return json_build("{s:{s:s}}", "cel", "expression", expression);
}

/* `first`, if it is not NULL, is a test that rules out most devices cheaply. */
static void add_subrequest(json_t *subrequests, const char *kind, unsigned number, unsigned count,
                           const char *first, const char *condition)
{
    CLEANUP_FREE char *expression =
        xasprintf("cel.bind(a, " ATTRIBUTES ", %s%s%s)", first ? first : "", first ? " && " : "", condition);

    json_array_append_new(subrequests,
                          json_build("{s:s,s:s,s:i,s:[o],s:o}", "deviceClassName", CLASS_NAME,
                                     "allocationMode", "ExactCount", "count", (int)count, "selectors",
                                     selector(expression), "name", json_sprintf("%s-%u", kind, number)));
}

static void require_size(struct text *condition, const struct offer_filter *filter)
{
    CLEANUP_FREE char *family = cel_string(filter->resource_name);
    CLEANUP(text_clear) struct text too_little = {0};

    for (int m = 0; m < MEASURE_COUNT; m++) {
        const struct fit_attributes *names = &fit_attributes[m];
        uint64_t amount = filter->size.of[m];

        if (!amount)
            continue;
        AND(condition, "a.?%s.orValue(0) >= %" PRIu64, names->up_to, amount);
        if (filter->hardware_range)
            text_join(&too_little, " || ", "a.?%s.orValue(a.?%s.orValue(0)) < %" PRIu64,
                      names->hardware_above, names->above, amount);
        else
            text_join(&too_little, " || ", "a.?%s.orValue(0) < %" PRIu64, names->above, amount);
    }
    AND(condition, "(%s)", too_little.data);
    AND(condition, "a.?family.orValue(\"" RESOURCE_GPU "\") == %s", family);
}

/* The CEL for filter_matches. */
static void require_filter(struct text *condition, const struct offer_filter *filter)
{
    static const char *const sharing_tests[] = {
        [FILTER_NOT_SHARED] = "== \"none\"", [FILTER_MPS] = "== \"mps\"", [FILTER_NOT_MPS] = "!= \"mps\""};
    CLEANUP_FREE char *name = cel_string(filter->resource_name);

    if (size_is_set(&filter->size))
        require_size(condition, filter);
    else
        AND(condition, "a.?resourceName.orValue(\"\") == %s", name);
    if (filter->sharing != FILTER_ANY_SHARING)
        AND(condition, "a.sharing %s", sharing_tests[filter->sharing]);
}

/* Before it gives up on one request, the scheduler tries every other way to serve the pod's earlier ones. So
 * a request by count matches nothing on a node that is short of room for the rest of the pod. These
 * conditions may pass a pod that does not fit, but must never stop one that does, so core/fit can ignore
 * them. */
static void require_room(struct text *condition, const struct request *request, const requests *pod)
{
    const struct request *hardest = NULL; /* of those that are not counted in `total` */
    unsigned total = 0;

    VEC_FOREACH(each, pod)
        if (!size_is_set(&each->size) && streq(each->resource_name, request->resource_name))
            total += each->count;
        else if (!hardest || request_compare(each, hardest) < 0)
            hardest = each;

    total = MIN(total, CLAIM_PIECES_MAX);
    if (total > request->count)
        AND(condition, "a.?piecesWithRoom.orValue(%u) >= %u", total, total);
    if (!hardest)
        return;

    total += size_is_set(&hardest->size) ? hardest->count : 1;
    AND(condition,
        "(!has(a.leftoverGiB) || a.piecesWithRoom + a.leftoverGiB.split(\",\")"
        ".filter(g, g != \"\" && int(g) >= %" PRIu64 ").size() >= %u)",
        howmany(hardest->size.of[MEASURE_MEMORY], 1024), MIN(total, CLAIM_PIECES_MAX));
}

/* Before Kubernetes 1.36 the scheduler tries cards in random order, and breaks up cards that could have
 * stayed whole. With `in_order`, a subrequest for each card fixes the order. */
static void add_one_piece(json_t *subrequests, const char *condition, bool in_order)
{
    if (!in_order) {
        add_subrequest(subrequests, "any", 0, 1, NULL, condition);
        return;
    }
    for (unsigned index = 0; index < SUBREQUESTS_MAX; index++) {
        CLEANUP_FREE char *card =
            xasprintf("a.index %s %u", index + 1 < SUBREQUESTS_MAX ? "==" : ">=", index);

        add_subrequest(subrequests, "card", index, 1, card, condition);
    }
}

/* The CEL for alternative_matches. The tests of published room only make a refusal faster. */
static void add_alternative(json_t *subrequests, const struct filter_alternative *alternative,
                            const char *condition, bool in_order)
{
    unsigned value = alternative->value, count = alternative->count;
    CLEANUP_FREE char *test = NULL;

    switch (alternative->kind) {
    case ALTERNATIVE_ANY:
        add_one_piece(subrequests, condition, in_order);
        break;
    case ALTERNATIVE_SINGLE:
        test = xasprintf("%s && a.?shares.orValue(1) == 1", condition);
        add_one_piece(subrequests, test, in_order);
        break;
    case ALTERNATIVE_NOT_SHARED:
        test = xasprintf("a.sharing == \"none\" && a.?piecesWithRoom.orValue(%u) >= %u", count, count);
        add_subrequest(subrequests, "pieces", count, count, test, condition);
        break;
    case ALTERNATIVE_SHARES:
        test = xasprintf("a.?shares.orValue(0) == %u", value);
        add_subrequest(subrequests, SHARES_SUBREQUEST, value, count, test, condition);
        break;
    case ALTERNATIVE_RANK:
        test =
            xasprintf("a.?rank.orValue(0) == %u && a.?cardsWithRoom.orValue(%u) >= %u", value, count, count);
        add_subrequest(subrequests, "placement", value, count, test, condition);
        break;
    }
}

static json_t *subrequests_for(const struct request *request, const struct claim_options *options, bool alone)
{
    struct offer_filter filter = fit_filter(
        request, (struct filter_context){.alone = alone, .in_group = options->group, .flat = options->flat});
    bool sized = size_is_set(&request->size);
    bool cuts_card = sized || after_prefix(request->resource_name, "nvidia.com/mig-");
    CLEANUP(text_clear) struct text condition = {0};
    json_t *subrequests = json_array();

    require_filter(&condition, &filter);
    if (!sized)
        require_room(&condition, request, &options->pod);
    for (unsigned i = 0; i < filter.alternative_count; i++)
        add_alternative(subrequests, &filter.alternatives[i], condition.data,
                        cuts_card && options->workarounds);
    JSON_FOREACH(subrequest, request->choice ? subrequests : NULL)
        json_array_append_new(json_at(subrequest, "selectors"), selector(request->choice));
    return subrequests;
}

json_t *claim_subrequest(const struct request *request, const struct offer_filter *filter, unsigned count,
                         const char *test)
{
    CLEANUP(text_clear) struct text condition = {0};
    json_auto_t *list = json_array();

    if (filter)
        require_filter(&condition, filter);
    add_subrequest(list, "planned", 0, count, filter ? test : NULL, filter ? condition.data : test);
    if (request->choice)
        json_array_append_new(json_at(json_array_get(list, 0), "selectors"), selector(request->choice));
    return json_incref(json_array_get(list, 0));
}

static json_t *device_request(const char *name, json_t *subrequests)
{
    json_t *first = json_array_get(subrequests, 0);

    if (json_array_size(subrequests) > 1)
        return json_build("{s:s,s:O}", "name", name, "firstAvailable", subrequests);
    json_object_del(first, "name");
    return json_build("{s:s,s:O}", "name", name, "exactly", first);
}

static void add_config(json_t *devices, const char *name, const struct request *request, const char *group)
{
    json_auto_t *parameters = json_object();

    if (group)
        json_object_set_new(parameters, "group", json_from_text(group));
    if (request->size.of[MEASURE_COMPUTE])
        json_object_set_new(parameters, "computePercent",
                            json_integer((json_int_t)request->size.of[MEASURE_COMPUTE]));
    if (request->count > 1 && size_is_set(&request->size))
        json_object_set_new(parameters, "differentCards", json_true());
    if (!json_object_size(parameters))
        return;

    json_object_update_new(parameters,
                           json_build("{s:s,s:s}", "apiVersion", CONFIG_VERSION, "kind", CONFIG_KIND));
    json_array_append_new(json_ensure(devices, "config", json_array()),
                          json_build("{s:[s],s:{s:s,s:O}}", "requests", name, "opaque", "driver", DRIVER_NAME,
                                     "parameters", parameters));
}

/* Up to Kubernetes 1.36.2 a device that such a constraint rejects can keep its counters, so the scheduler may
 * refuse a pod that fits. It never grants too much, and the planner names devices that need no search. */
static void add_constraints(json_t *devices, const char *name, unsigned same)
{
    static const struct {
        unsigned bit;
        const char *attribute;
    } attributes[] = {
        {SAME_MODEL, ATTRIBUTE_OF_MODEL},
        {SAME_NVLINK_GROUP, DRIVER_NAME "/nvlinkGroup"},
        {SAME_NUMA_NODE, "resource.kubernetes.io/numaNode"},
    };

    for (size_t i = 0; i < COUNT_OF(attributes); i++)
        if (same & attributes[i].bit)
            json_array_append_new(
                json_ensure(devices, "constraints", json_array()),
                json_build("{s:[s],s:s}", "requests", name, "matchAttribute", attributes[i].attribute));
}

json_t *claim_spec(const requests *container, const struct claim_options *options)
{
    json_t *list = json_array(), *devices = json_build("{s:o}", "requests", list);

    VEC_FOREACH(request, container) {
        size_t position = json_array_size(list);
        CLEANUP_FREE char *name =
            position ? xasprintf("gpu-%zu", position + 1) : xstrdup(CLAIM_GROUP_REQUEST);
        json_auto_t *subrequests = subrequests_for(request, options, container->count == 1);

        json_array_append_new(list, device_request(name, subrequests));
        add_config(devices, name, request, options->group);
        add_constraints(devices, name,
                        request->same | (options->one_model && request->count > 1 ? SAME_MODEL : 0));
    }
    return json_build("{s:o}", "devices", devices);
}

bool claim_spec_is_flat(const json_t *spec)
{
    JSON_FOREACH(request, json_at(spec, "devices.requests"))
        JSON_FOREACH(subrequest, json_at(request, "firstAvailable"))
            if (after_prefix(json_string_at(subrequest, "name"), SHARES_SUBREQUEST "-"))
                return false;
    return true;
}

json_t *claim_device_classes(bool extended_resource)
{
    static const struct {
        const char *name, *condition;
        bool plain; /* it serves nvidia.com/gpu where Kubernetes maps that itself */
    } classes[] = {
        {CLASS_NAME, "has(a.sharing) && !has(a.closed) && !has(a.order)", false},
        {EXACT_CLASS_NAME, "has(a.order) && !has(a.closed)", false},
        {"gpu.nvidia.com", "a.type == \"gpu\" && a.?sharing.orValue(\"none\") == \"none\" && !has(a.closed)",
         true},
        {"mig.nvidia.com", "a.type == \"mig\" && a.?sharing.orValue(\"none\") == \"none\" && !has(a.closed)",
         false},
        {CLASS_NAME "-" DEVICE_MONITOR, "a.type == \"" DEVICE_MONITOR "\"", false},
        {CLASS_NAME "-" DEVICE_MANAGEMENT, "a.type == \"" DEVICE_MANAGEMENT "\"", false},
    };
    json_t *objects = json_array();

    for (size_t i = 0; i < COUNT_OF(classes); i++) {
        CLEANUP_FREE char *expression = xasprintf(
            "device.driver == \"" DRIVER_NAME "\" && cel.bind(a, " ATTRIBUTES ", %s)", classes[i].condition);
        json_t *spec = json_build("{s:[o]}", "selectors", selector(expression));

        if (classes[i].plain && extended_resource)
            json_object_set_new(spec, "extendedResourceName", json_string(RESOURCE_GPU));
        json_array_append_new(objects,
                              json_build("{s:s,s:s,s:{s:s},s:o}", "apiVersion", "resource.k8s.io/v1", "kind",
                                         "DeviceClass", "metadata", "name", classes[i].name, "spec", spec));
    }
    return objects;
}
