#include "core/budget/quota.h"

#include "base/format.h"
#include "base/quantity.h"
#include "core/api/reservation.h"
#include "core/card/product_glob.h"
#include "core/cluster/label_selector.h"
#include "core/cluster/trimmed_objects.h"
#include "core/planner/objects.h"
#include "core/request/card_selector.h"
#include "core/request/resource_names.h"

#include <inttypes.h>
#include <sys/param.h>

/* Far above any cluster. It keeps sums from overflowing. */
#define LIMIT_MAX ((uint64_t)1 << 50)

/* The unit in which a key caps memory, in bytes; 0 if it does not. Kubernetes ignores the keys that start
 * with "limits.", but HAMi reads one. */
static uint64_t memory_unit(const char *key)
{
    const char *name =
        after_prefix(key, "requests.") ? after_prefix(key, "requests.") : after_prefix(key, "limits.");

    return streq(name, RESOURCE_PREFIX "gpu_memory") ? 1 : streq(name, RESOURCE_PREFIX "gpumem") ? MIB : 0;
}

/* A quota's two ways to write scopes, as one label selector on the "scopes" of a pod's needs. */
static json_t *scope_selector(const json_t *quota)
{
    json_auto_t *terms = json_array();

    JSON_FOREACH(scope, json_at(quota, "spec.scopes"))
        json_array_append_new(terms, json_build("{s:O,s:s}", "key", scope, "operator", "Exists"));
    JSON_FOREACH(term, json_at(quota, "spec.scopeSelector.matchExpressions"))
        json_array_append_new(terms,
                              json_build("{s:O?,s:O?,s:O*}", "key", json_at(term, "scopeName"), "operator",
                                         json_at(term, "operator"), "values", json_at(term, "values")));
    return json_array_size(terms) ? json_build("{s:O}", "matchExpressions", terms) : NULL;
}

static json_t *trim_cap(const json_t *kept, const char *key, const char *amount)
{
    const char *name = after_prefix(key, "requests."), *product = json_string_at(kept, "product");
    uint64_t unit = memory_unit(key);
    struct quantity quantity;
    ERROR(ignored);

    if ((!unit &&
         (!name || resource_kind(name) == RESOURCE_FOREIGN || resource_kind(name) == RESOURCE_SIZE)) ||
        !amount)
        return NULL;
    if (quantity_parse(amount, &quantity, &ignored) < 0)
        quantity = (struct quantity){INT64_MAX, true};

    json_auto_t *scopes = json_at(kept, "scopes") ? json_digest(json_at(kept, "scopes")) : NULL;
    uint64_t whole = quantity.value - !quantity.whole;

    return json_build("{s:s,s:s*,s:s++++,s:I}", "key", key, "resource", unit ? NULL : name, "id",
                      unit ? CAP_OF_MEMORY : name, product ? " of " : "", product ? product : "",
                      scopes ? " in scope " : "", scopes ? json_string_value(scopes) : "", "limit",
                      (json_int_t)MIN(unit == 1 ? whole / MIB : whole, LIMIT_MAX));
}

/* A product that cannot be read must not lift the cap, so the quota then counts every model. */
static void add_product(json_t *kept, const char *product)
{
    CLEANUP(text_clear) struct text cel = {0};
    ERROR(err);

    if (product && card_selector_add_product(&cel, product, &err) < 0)
        json_object_set_new(
            kept, "fault",
            json_sprintf("it counts every model, since its " KEY_PREFIX "product is not a list of models"));
    else
        json_object_set_new(kept, "product", json_printable(product));
}

json_t *trim_budget(json_t *quota)
{
    json_auto_t *kept =
        json_build("{s:o,s:o*,s:o*,s:[]}", "metadata", trim_metadata(quota), "scopes", scope_selector(quota),
                   "report", annotation_object(object_annotation(quota, KEY_BUDGET_USE)), "caps");
    const char *key;
    json_t *amount;

    json_object_set(json_at(kept, "metadata"), "resourceVersion", json_at(quota, "metadata.resourceVersion"));
    add_product(kept, object_annotation(quota, KEY_PREFIX "product"));
    json_object_foreach(json_at(quota, "spec.hard"), key, amount)
        json_array_append_new(json_at(kept, "caps"), trim_cap(kept, key, json_string_value(amount)));
    return json_array_size(json_at(kept, "caps")) ? TAKE(kept) : NULL;
}

bool has_budget(json_t *quotas, const json_t *object)
{
    const json_t *namespace = json_object_size(quotas) ? json_at(object, "metadata.namespace") : NULL;
    const char *key;
    json_t *quota;

    json_object_foreach(quotas, key, quota)
        if (json_equal(json_at(quota, "metadata.namespace"), namespace))
            return true;
    return false;
}

bool budget_is_exhausted(json_t *quotas, const json_t *object)
{
    CLEANUP(caps_clear) caps list = caps_read(quotas, json_string_at(object, "metadata.namespace"));

    VEC_FOREACH(cap, &list)
        if (json_integer_at(cap->quota, "report.waiting") || cap_reported_use(cap) > cap->limit)
            return true;
    return false;
}

static int compare_caps(const void *left, const void *right)
{
    static const char *const paths[] = {"metadata.namespace", "metadata.name"};
    const struct cap *a = left, *b = right;
    int order = 0;

    for (size_t i = 0; !order && i < COUNT_OF(paths); i++)
        order = strcmp(json_string_at(a->quota, paths[i]), json_string_at(b->quota, paths[i]));
    return order ? order : strcmp(a->key, b->key);
}

caps caps_read(json_t *quotas, const char *namespace)
{
    caps list = {0};
    const char *key;
    json_t *quota;

    json_object_foreach(quotas, key, quota)
        if (!namespace || streq(json_string_at(quota, "metadata.namespace"), namespace))
            JSON_FOREACH(cap, json_at(quota, "caps"))
                VEC_PUSH(&list, {quota, json_string_at(cap, "key"), json_string_at(cap, "resource"),
                                 json_string_at(cap, "id"), json_integer_at(cap, "limit"), json_object()});
    VEC_SORT(&list, compare_caps);
    return list;
}

void caps_clear(caps *list)
{
    VEC_FOREACH(cap, list)
        json_decref(cap->models);
    VEC_FREE(list);
}

bool cap_covers_model(const struct cap *cap, const char *product)
{
    const char *glob = json_string_at(cap->quota, "product");

    if (glob && product && !json_object_get(cap->models, product))
        json_object_set_new(cap->models, product, json_boolean(product_matches(glob, product)));
    return !glob || json_is_true(json_object_get(cap->models, product));
}

bool cap_covers_pod(const struct cap *cap, const json_t *pod)
{
    const json_t *selector = json_at(cap->quota, "scopes");

    return !selector || !pod || label_selector_matches(selector, json_at(pod_needs(pod), "scopes"));
}

int64_t cap_reported_use(const struct cap *cap)
{
    const json_t *used = json_object_get(json_at(cap->quota, "report.used"), cap->key);

    return json_is_integer(used) ? json_integer_value(used) : -1;
}

char *cap_format(const struct cap *cap, int64_t amount)
{
    return cap->resource || !amount ? xasprintf("%" PRId64, amount) : format_memory((uint64_t)amount);
}
