#include "core/dra/claim.h"

#include "base/quantity.h"
#include "core/dra/device.h"
#include "core/request/resource_names.h"

#include <inttypes.h>
#include <sys/param.h>

#define SUBREQUESTS_MAX 8
#define ATTRIBUTES "device.attributes[\"" DRIVER_NAME "\"]"

/* Every condition is CEL on `a`, the device's attributes. */
#define AND(condition, ...) text_join((condition), " && ", __VA_ARGS__)

/* JSON's escapes are all valid in CEL. */
static char *cel_string(const char *text)
{
    json_auto_t *json = json_from_text(text);

    return allocated(json_dumps(json, JSON_ENCODE_ANY));
}

static json_t *selector(const char *expression)
{
    return json_build("{s:{s:s}}", "cel", "expression", expression);
}

/* A request or subrequest. `first`, if it is not NULL, rules out most devices cheaply. */
static json_t *ask(const struct request *request, unsigned count, const char *first, const char *condition)
{
    CLEANUP_FREE char *expression =
        xasprintf("cel.bind(a, " ATTRIBUTES ", %s%s%s)", first ? first : "", first ? " && " : "", condition);
    json_t *selectors = json_build("[o]", selector(expression));

    if (request->choice)
        json_array_append_new(selectors, selector(request->choice));
    return json_build("{s:s,s:s,s:i,s:o}", "deviceClassName", CLASS_NAME, "allocationMode", "ExactCount",
                      "count", (int)count, "selectors", selectors);
}

static void add_choice(json_t *choices, json_t *choice, const char *kind, unsigned number)
{
    json_object_set_new(choice, "name", json_sprintf("%s-%u", kind, number));
    json_array_append_new(choices, choice);
}

static void require_size(struct text *condition, const struct request *request, bool hardware)
{
    CLEANUP_FREE char *family = cel_string(request->resource_name);
    CLEANUP(text_clear) struct text too_little = {0};

    for (int m = 0; m < MEASURE_COUNT; m++) {
        const struct fit_attributes *names = &fit_attributes[m];
        uint64_t wanted = request->size.of[m];

        if (!wanted)
            continue;
        AND(condition, "a.?%s.orValue(0) >= %" PRIu64, names->up_to, wanted);
        if (hardware)
            text_join(&too_little, " || ", "a.?%s.orValue(a.?%s.orValue(0)) < %" PRIu64,
                      names->hardware_above, names->above, wanted);
        else
            text_join(&too_little, " || ", "a.?%s.orValue(0) < %" PRIu64, names->above, wanted);
    }
    AND(condition, "(%s)", too_little.data);
    AND(condition, "a.?family.orValue(\"" RESOURCE_GPU "\") == %s", family);
}

static void require_name(struct text *condition, const struct request *request)
{
    CLEANUP_FREE char *name = cel_string(request->resource_name);

    AND(condition, "a.?resourceName.orValue(\"\") == %s", name);
}

/* Before it gives up on one request, the scheduler tries every other way to serve the pod's earlier ones. So
 * a request by count matches nothing on a node that is short of room for the rest of the pod. These
 * conditions may let a hopeless pod through, but must never stop one that fits. */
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

/* Left to itself, the scheduler tries cards in any order, and breaks up those that could have stayed whole.
 */
static void choose_one(json_t *choices, const struct request *request, const char *condition, bool in_order)
{
    if (!in_order) {
        add_choice(choices, ask(request, 1, NULL, condition), "any", 0);
        return;
    }
    for (unsigned index = 0; index < SUBREQUESTS_MAX; index++) {
        CLEANUP_FREE char *card =
            xasprintf("a.index %s %u", index + 1 < SUBREQUESTS_MAX ? "==" : ">=", index);

        add_choice(choices, ask(request, 1, card, condition), "card", index);
    }
}

/* A card has one offer of each rank for a size, so pieces of one rank are on different cards. */
static void choose_several(json_t *choices, const struct request *request, const char *condition)
{
    for (unsigned rank = 0; rank < SUBREQUESTS_MAX; rank++) {
        CLEANUP_FREE char *placement =
            xasprintf("a.?rank.orValue(0) == %u && a.?cardsWithRoom.orValue(%u) >= %u", rank, request->count,
                      request->count);

        add_choice(choices, ask(request, request->count, placement, condition), "placement", rank);
    }
}

/* A count means so many cards or slices, or so many equal shares of one, as each node's policy has it. */
static void choose_by_count(json_t *choices, const struct request *request, const char *condition, bool flat)
{
    bool only_shares = has_suffix(request->resource_name, ".shared") || request->isolation == ISOLATION_MPS;
    bool may_be_shares = !flat && request->count <= CLAIM_SHARES_MAX && request->isolation == ISOLATION_ANY;
    CLEANUP_FREE char *shares = xasprintf("a.?shares.orValue(0) == %u", request->count);
    CLEANUP_FREE char *pieces = xasprintf("a.sharing == \"none\" && a.?piecesWithRoom.orValue(%u) >= %u",
                                          request->count, request->count);

    if (!only_shares)
        add_choice(choices, ask(request, request->count, pieces, condition), "pieces", request->count);
    if (only_shares || may_be_shares)
        add_choice(choices, ask(request, 1, shares, condition), "shares", request->count);
}

static json_t *choices_for(const struct request *request, const struct claim_options *options, bool alone)
{
    CLEANUP(text_clear) struct text condition = {0};
    bool sized = size_is_set(&request->size);
    /* A container can talk to one MPS daemon, and then sees no other device. */
    bool hardware = request->isolation == ISOLATION_HARDWARE || (sized && (request->count > 1 || !alone));
    json_t *choices = json_array();

    if (sized)
        require_size(&condition, request, hardware);
    else
        require_name(&condition, request);

    if (hardware || (options->group && !sized))
        AND(&condition, "a.sharing == \"none\"");
    else if (request->isolation == ISOLATION_MPS)
        AND(&condition, "a.sharing == \"mps\"");
    else if (!alone)
        AND(&condition, "a.sharing != \"mps\"");

    if (!sized)
        require_room(&condition, request, &options->pod);

    if (request->count > 1 && sized) {
        choose_several(choices, request, condition.data);
    } else if (request->count > 1) {
        choose_by_count(choices, request, condition.data, options->flat);
    } else {
        bool cuts = sized || after_prefix(request->resource_name, "nvidia.com/mig-");

        if (!sized)
            AND(&condition, "a.?shares.orValue(1) == 1");
        choose_one(choices, request, condition.data, cuts && options->workarounds);
    }
    return choices;
}

static json_t *device_request(const char *name, json_t *choices)
{
    json_t *first = json_array_get(choices, 0);

    if (json_array_size(choices) > 1)
        return json_build("{s:s,s:O}", "name", name, "firstAvailable", choices);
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

json_t *claim_spec(const requests *wanted, const struct claim_options *options)
{
    json_t *list = json_array(), *devices = json_build("{s:o}", "requests", list);

    VEC_FOREACH(request, wanted) {
        size_t position = json_array_size(list);
        CLEANUP_FREE char *name =
            position ? xasprintf("gpu-%zu", position + 1) : xstrdup(CLAIM_GROUP_REQUEST);
        json_auto_t *choices = choices_for(request, options, wanted->count == 1);

        json_array_append_new(list, device_request(name, choices));
        add_config(devices, name, request, options->group);
    }
    return json_build("{s:o}", "devices", devices);
}

json_t *claim_device_classes(bool extended_resource)
{
    static const struct {
        const char *name, *condition;
        bool plain; /* it serves nvidia.com/gpu where Kubernetes maps that itself */
    } classes[] = {
        {CLASS_NAME, "has(a.sharing) && !has(a.closed)", false},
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
