#include "core/admission/kueue_charge.h"

#include "base/quantity.h"
#include "core/admission/pod_edit.h"
#include "core/request/resource_names.h"

#include <sys/param.h>

#define RESOURCE_MEMORY RESOURCE_PREFIX "gpu_memory"
/* An exbibyte. Amounts stop there, so that no sum overflows. */
#define AMOUNT_MAX ((json_int_t)1 << 60)

/* 0 for anything that is no quantity. */
static json_int_t amount_of(const json_t *text)
{
    struct quantity amount;
    ERROR(ignored);

    if (!json_is_string(text) || quantity_parse(json_string_value(text), &amount, &ignored) < 0)
        return 0;
    return MIN((json_int_t)amount.value, AMOUNT_MAX);
}

static json_int_t total_of(const json_t *totals, const char *name)
{
    return json_integer_value(json_object_get(totals, name));
}

static void add(json_t *totals, const char *name, json_int_t amount)
{
    json_object_set_new(totals, name, json_integer(MIN(total_of(totals, name) + amount, AMOUNT_MAX)));
}

static json_int_t limit_of(const json_t *container, const char *name)
{
    return amount_of(json_object_get(json_at(container, "resources.limits"), name));
}

static bool runs_to_the_end(const json_t *pod, const char *container)
{
    JSON_FOREACH(init, json_at(pod, "spec.initContainers"))
        if (streq(json_string_at(init, "name"), container))
            return container_is_sidecar(init);
    return true;
}

/* What Kueue finds of the request in the limits: the sum of the containers that run together, or the largest
 * init container if that is more. A limit that is not rewritten is no part of the request. */
static json_int_t found_by_kueue(const json_t *pod, const struct pod_request *request, const char *name)
{
    json_auto_t *containers = pod_containers(pod);
    json_int_t together = 0, largest_init = 0;

    JSON_FOREACH(container, containers) {
        const struct container_entry *entry =
            pod_request_container(request, json_string_at(container, "name"));

        if (!entry || !json_object_get(entry->limits, name))
            continue;
        if (runs_to_the_end(pod, entry->container))
            together = MIN(together + limit_of(container, name), AMOUNT_MAX);
        else
            largest_init = MAX(largest_init, limit_of(container, name));
    }
    return MAX(together, largest_init);
}

/* Returns whether there were any. HAMi's sizes are charged once, as written, for a transformation to multiply
 * by the count. */
static bool add_limits(json_t *totals, const struct container_entry *entry)
{
    bool any = false;
    const char *name;
    json_t *text;

    json_object_foreach(entry->limits, name, text) {
        json_int_t amount = amount_of(text);

        if (!amount)
            continue;
        any = true;
        if (!streq(name, RESOURCE_MEMORY)) {
            add(totals, name, amount);
            continue;
        }
        VEC_FOREACH(request, &entry->asked.wanted)
            for (unsigned i = 0; i < request->count; i++)
                if (resource_kind(request->resource_name) == RESOURCE_CARDS)
                    add(totals, name, amount);
    }
    return any;
}

/* For a container that asks by a fraction or a group alone. */
static void add_annotations(json_t *totals, const struct request_annotations *annotations)
{
    if (annotations->fraction_ppm)
        add(totals, RESOURCE_GPUMEM_PERCENTAGE,
            (json_int_t)howmany(annotations->fraction_ppm, WHOLE_PPM / 100));
    else if (annotations->group_memory_mib)
        add(totals, RESOURCE_MEMORY,
            (json_int_t)(MIN(annotations->group_memory_mib, AMOUNT_MAX / MIB) * MIB));
    else
        add(totals, RESOURCE_GPU, 1);
}

static bool limits_give_memory(json_t *limits)
{
    const char *name;
    json_t *text;

    json_object_foreach(limits, name, text) {
        const struct size_spelling *spelling = resource_size_spelling(name);

        if (amount_of(text) &&
            (resource_piece_mib(name) || (spelling && spelling->measure != MEASURE_COMPUTE)))
            return true;
    }
    return false;
}

/* Whether some container has an nvidia.com/gpu with no memory beside it, or one that is not rewritten. */
static bool counts_whole_cards(const json_t *pod, const struct pod_request *request)
{
    json_auto_t *containers = pod_containers(pod);

    JSON_FOREACH(container, containers) {
        const struct container_entry *entry =
            pod_request_container(request, json_string_at(container, "name"));
        bool is_rewritten = entry && amount_of(json_object_get(entry->limits, RESOURCE_GPU));

        if (is_rewritten ? !limits_give_memory(entry->limits) : limit_of(container, RESOURCE_GPU) > 0)
            return true;
    }
    return false;
}

static bool names_the_factor(const json_t *pod)
{
    json_auto_t *containers = pod_containers(pod);

    JSON_FOREACH(container, containers)
        if (json_object_get(json_at(container, "resources.limits"), RESOURCE_WHOLE_CARDS) ||
            json_object_get(json_at(container, "resources.requests"), RESOURCE_WHOLE_CARDS))
            return true;
    return false;
}

static json_t *quantity_of(const char *name, json_int_t amount)
{
    if (!streq(name, RESOURCE_MEMORY) || (uint64_t)amount % MIB)
        return json_sprintf("%" JSON_INTEGER_FORMAT, amount);

    CLEANUP_FREE char *text = quantity_from_mib((uint64_t)amount / MIB);

    return json_string(text);
}

json_t *kueue_missing_charge(const json_t *pod, const struct pod_request *request)
{
    json_auto_t *totals = json_object();
    json_t *missing = json_object(), *total;
    bool whole_cards = counts_whole_cards(pod, request);
    const char *name;

    VEC_FOREACH(entry, &request->containers) {
        /* An init container that uses the claim of another container costs nothing. */
        if (pod_request_owner(request, entry->claim) != entry && !runs_to_the_end(pod, entry->container))
            continue;
        if (add_limits(totals, entry))
            continue;
        add_annotations(totals, &request->annotations);
        whole_cards |= request->annotations.group && !request->annotations.group_memory_mib;
    }
    /* HAMi's sizes get multiplied by the count, which a LimitRange or a sidecar may have set to 0. */
    if (!whole_cards && !total_of(totals, RESOURCE_GPU) &&
        (total_of(totals, RESOURCE_GPUMEM) || total_of(totals, RESOURCE_GPUMEM_PERCENTAGE)))
        add(totals, RESOURCE_GPU, 1);
    json_object_foreach(totals, name, total) {
        json_int_t amount = json_integer_value(total) - found_by_kueue(pod, request, name);

        if (amount > 0)
            json_object_set_new(missing, name, quantity_of(name, amount));
    }
    if (total_of(totals, RESOURCE_GPU) && !whole_cards)
        json_object_set_new(missing, RESOURCE_WHOLE_CARDS, json_string("0"));
    /* A 0 that the author wrote would make whole cards free. */
    if (whole_cards && names_the_factor(pod))
        json_object_set_new(missing, RESOURCE_WHOLE_CARDS, json_string("1"));
    return missing;
}
