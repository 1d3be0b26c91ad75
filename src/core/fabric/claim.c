#include "core/fabric/claim.h"

#include "core/dra/claim.h"
#include "core/fabric/protocol.h"

/* Of an allocation's result, or of a device's status. */
static bool is_of_fabric(const json_t *device)
{
    const char *pool = json_string_at(device, "pool");

    return streq(json_string_at(device, "driver"), DRIVER_NAME) && pool &&
           after_prefix(pool, FABRIC_POOL_PREFIX);
}

json_t *fabric_claim_trim(json_t *claim)
{
    json_t *allocation = json_at(claim, "status.allocation");
    json_auto_t *results = json_array();
    json_t *kept = json_build("{s:{s:O?,s:O?,s:O?}}", "metadata", "name", json_at(claim, "metadata.name"),
                              "namespace", json_at(claim, "metadata.namespace"), "resourceVersion",
                              json_at(claim, "metadata.resourceVersion"));

    JSON_FOREACH(result, json_at(allocation, "devices.results"))
        if (is_of_fabric(result) && json_string_at(result, "device"))
            json_array_append(results, result);
    if (json_array_size(results))
        json_object_update_new(kept, json_build("{s:O,s:O*,s:O*,s:O*}", "results", results, "terms",
                                                json_at(allocation, "nodeSelector.nodeSelectorTerms"),
                                                "since", json_at(allocation, "allocationTimestamp"),
                                                "devices", json_at(claim, "status.devices")));
    return kept;
}

static bool has_condition(const json_t *claim, const char *type)
{
    JSON_FOREACH(device, json_at(claim, "devices"))
        JSON_FOREACH(condition, json_at(device, "conditions"))
            if (is_of_fabric(device) && streq(json_string_at(condition, "type"), type) &&
                streq(json_string_at(condition, "status"), "True"))
                return true;
    return false;
}

static const char *bound_node(const json_t *claim)
{
    JSON_FOREACH(field, json_at(json_array_get(json_at(claim, "terms"), 0), "matchFields"))
        if (streq(json_string_at(field, "key"), "metadata.name") &&
            streq(json_string_at(field, "operator"), "In"))
            return json_string_value(json_array_get(json_at(field, "values"), 0));
    return NULL;
}

/* One order for all cards, so that two claims for several never take half each. */
static int compare_ages(const void *left, const void *right)
{
    static const char *const keys[] = {"since", "metadata.namespace", "metadata.name"};
    const struct fabric_claim *a = left, *b = right;
    int order = COMPARE(b->admitted, a->admitted);

    for (size_t i = 0; !order && i < COUNT_OF(keys); i++) {
        const char *of_a = json_string_at(a->object, keys[i]), *of_b = json_string_at(b->object, keys[i]);

        order = strcmp(of_a ? of_a : "", of_b ? of_b : "");
    }
    return order;
}

fabric_claims fabric_claims_read(json_t *objects)
{
    fabric_claims claims = {0};
    const char *key;
    json_t *object;

    json_object_foreach(objects, key, object)
        if (json_at(object, "results") && !has_condition(object, CONDITION_FAILED))
            VEC_PUSH(&claims, {.object = object,
                               .node = bound_node(object),
                               .results = json_at(object, "results"),
                               .admitted = has_condition(object, CONDITION_ATTACHED)});
    VEC_SORT(&claims, compare_ages);
    return claims;
}

void fabric_claims_clear(fabric_claims *claims)
{
    VEC_FOREACH(claim, claims)
        free(claim->refusal);
    VEC_FREE(claims);
}

size_t fabric_claim_count(const struct fabric_claim *claim, const char *pool)
{
    size_t count = 0;

    JSON_FOREACH(result, claim->results)
        count += streq(json_string_at(result, "pool"), pool);
    return count;
}

void fabric_claim_refuse(struct fabric_claim *claim, const char *format, ...)
{
    struct text text = {0};
    va_list args;

    if (claim->admitted || claim->refusal)
        return;
    va_start(args, format);
    text_vadd(&text, format, args);
    va_end(args);
    claim->refusal = text_take(&text);
}

/* Every device gets the verdict, since the scheduler reads no further than the first that is not ready. */
json_t *fabric_claim_patch(const struct fabric_claim *claim, const char *time)
{
    if (claim->admitted || (!claim->refusal && claim->ready < json_array_size(claim->results)))
        return NULL;

    json_t *devices = json_array();
    json_auto_t *condition =
        json_build("{s:s,s:s,s:s,s:o,s:s}", "type", claim->refusal ? CONDITION_FAILED : CONDITION_ATTACHED,
                   "status", "True", "reason", claim->refusal ? "AttachFailed" : "Attached", "message",
                   json_from_text(claim->refusal ? claim->refusal : "the node has found the card"),
                   "lastTransitionTime", time);

    JSON_FOREACH(device, json_at(claim->object, "devices"))
        if (!is_of_fabric(device))
            json_array_append(devices, device);
    JSON_FOREACH(result, claim->results)
        json_array_append_new(devices, json_build("{s:s,s:O,s:O,s:[O]}", "driver", DRIVER_NAME, "pool",
                                                  json_at(result, "pool"), "device",
                                                  json_at(result, "device"), "conditions", condition));
    return json_build("{s:{s:o}}", "status", "devices", devices);
}
