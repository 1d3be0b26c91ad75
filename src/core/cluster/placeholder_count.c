#include "core/cluster/placeholder_count.h"

#include "base/quantity.h"
#include "core/admission/admission.h"
#include "core/api/pod.h"
#include "core/cluster/node_filter.h"
#include "core/cluster/trial.h"
#include "core/cluster/trimmed_objects.h"

#include <sys/param.h>

struct applicant {
    const json_t *pod;
    struct pod_request pod_request;
    double weight;
};

/* A node that is imagined. */
struct bin {
    const struct node_kind *kind;
    struct cluster_node host;
    json_t *used; /* of what is allocatable */
};

static void node_kind_clear(struct node_kind *kind)
{
    free(kind->name);
    json_decref(kind->pod);
    snapshot_clear(&kind->snapshot);
    json_decref(kind->node);
    json_decref(kind->allocatable);
}

void node_kinds_clear(node_kinds *kinds)
{
    VEC_CLEAR(kinds, node_kind_clear);
}

static double amount_of(const json_t *quantity)
{
    const char *text = json_string_value(quantity);
    struct quantity parsed;
    ERROR(ignored);

    if (!text)
        return json_number_value(quantity);
    if (has_suffix(text, "m"))
        return strtod(text, NULL) / 1000;
    return quantity_parse(text, &parsed, &ignored) < 0 ? 0 : (double)parsed.value;
}

/* Adds `amounts`, and `beside` them, to `total`; or, with `at_least`, raises `total` to their sum. */
static void add_amounts(json_t *total, json_t *amounts, const json_t *beside, bool at_least)
{
    const char *name;
    json_t *amount;

    json_object_foreach(amounts, name, amount) {
        double more = amount_of(amount) + amount_of(json_object_get(beside, name));
        double before = amount_of(json_object_get(total, name));

        json_object_set_new(total, name, json_real(at_least ? MAX(before, more) : before + more));
    }
}

/* As the scheduler reckons them: an init container runs alone, but for the sidecars before it. */
static json_t *requests_of(const json_t *spec)
{
    json_t *total = json_build("{s:i}", "pods", 1);
    json_auto_t *sidecars = json_object(), *peak = json_object();

    JSON_FOREACH(container, json_at(spec, "initContainers"))
        if (streq(json_string_at(container, "restartPolicy"), "Always"))
            add_amounts(sidecars, json_at(container, "resources.requests"), NULL, false);
        else
            add_amounts(peak, json_at(container, "resources.requests"), sidecars, true);
    JSON_FOREACH(container, json_at(spec, "containers"))
        add_amounts(total, json_at(container, "resources.requests"), NULL, false);
    add_amounts(total, sidecars, NULL, false);
    add_amounts(total, peak, NULL, true);
    add_amounts(total, json_at(spec, "resources.requests"), NULL, true);
    add_amounts(total, json_at(spec, "overhead"), NULL, false);
    return total;
}

json_t *placeholder_trim_pod(json_t *pod)
{
    json_t *spec = json_at(pod, "spec");
    bool ended = pod_has_ended(pod);
    json_t *kept = json_build("{s:o,s:O*,s:O*,s:O*}", "metadata", trim_metadata(pod), "uid",
                              json_at(pod, "metadata.uid"), "node", ended ? NULL : json_at(spec, "nodeName"),
                              "group", json_object_get(json_at(pod, "metadata.labels"), KEY_MEMBER_OF));

    if (!ended && !json_at(kept, "node") && !json_at(pod, "metadata.deletionTimestamp") &&
        pod_request_text(pod) && !json_string_length(json_at(pod, "status.nominatedNodeName")) &&
        streq(json_string_at(object_condition(pod, "PodScheduled"), "reason"), "Unschedulable"))
        json_object_update_new(kept, json_build("{s:b,s:s,s:o,s:{s:O*,s:O*,s:O*}}", "waiting", true, "record",
                                                pod_request_text(pod), "requests", requests_of(spec), "spec",
                                                "nodeSelector", json_at(spec, "nodeSelector"), "affinity",
                                                json_at(spec, "affinity"), "tolerations",
                                                json_at(spec, "tolerations")));
    return kept;
}

/* Roughly in cards. It only orders the pods. */
static double weight_of(const struct pod_request *pod_request)
{
    double weight = 0;

    VEC_FOREACH(entry, &pod_request->containers)
        VEC_FOREACH(request, &entry->asked.wanted) {
            const uint64_t *size = request->size.of;
            double part =
                MAX((double)size[MEASURE_MEMORY] / (80 * MIB_PER_GIB),
                    MAX((double)size[MEASURE_COMPUTE] / 100, (double)size[MEASURE_FRACTION] / WHOLE_PPM));

            weight += request->count * (size_is_set(&request->size) ? part : 1);
        }
    return weight;
}

static int compare_weights(const void *left, const void *right)
{
    const struct applicant *a = left, *b = right;

    return a->weight < b->weight   ? 1
           : a->weight > b->weight ? -1
                                   : strcmp(json_string_at(a->pod, "uid"), json_string_at(b->pod, "uid"));
}

static struct bin bin_open(const struct node_kind *kind)
{
    struct bin bin = {.kind = kind, .host.complete = true, .used = json_object()};

    VEC_FOREACH(host, &kind->snapshot.hosts)
        VEC_FOREACH(card, &host->cards)
            VEC_PUSH(&bin.host.cards, *card);
    return bin;
}

static void bin_clear(struct bin *bin)
{
    VEC_FOREACH(card, &bin->host.cards)
        VEC_FREE(&card->holdings);
    VEC_FREE(&bin->host.cards);
    json_decref(bin->used);
}

static bool bin_take(struct bin *bin, const json_t *pod, const struct ask *ask)
{
    json_t *asked = json_at(pod, "requests"), *most;
    const char *name;

    json_object_foreach(bin->kind->allocatable, name, most)
        if (amount_of(json_object_get(bin->used, name)) + amount_of(json_object_get(asked, name)) >
            amount_of(most) + 1e-6)
            return false;
    if (!pod_may_use_node(pod, bin->kind->node) || !trial_place(&bin->host, ask))
        return false;
    add_amounts(bin->used, asked, NULL, false);
    return true;
}

typedef VEC(struct bin) bins;

/* The kind of the node on which it went, or NULL. */
static const struct node_kind *place(const node_kinds *kinds, bins *open, const struct applicant *applicant,
                                     struct shortage *out)
{
    CLEANUP(ask_clear) struct ask ask = ask_of(&applicant->pod_request);

    VEC_FOREACH(bin, open)
        if (bin_take(bin, applicant->pod, &ask))
            return bin->kind;
    VEC_FOREACH(kind, kinds) {
        CLEANUP(bin_clear) struct bin bin = bin_open(kind);
        unsigned *nodes = &out[kind - kinds->items].nodes;

        if (*nodes < kind->most && bin_take(&bin, applicant->pod, &ask)) {
            ++*nodes;
            VEC_PUSH(open, TAKE(bin));
            return kind;
        }
    }
    return NULL;
}

void placeholder_count(const node_kinds *kinds, json_t *waiting, struct shortage *out)
{
    VEC(struct applicant) applicants = {0};
    bins open = {0};

    JSON_FOREACH(pod, waiting) {
        CLEANUP(pod_request_clear) struct pod_request pod_request = {0};
        ERROR(ignored);

        if (pod_request_parse(json_string_at(pod, "record"), &pod_request, &ignored) < 0)
            continue;

        double weight = weight_of(&pod_request);

        VEC_PUSH(&applicants, {pod, TAKE(pod_request), weight});
    }
    VEC_SORT(&applicants, compare_weights);

    VEC_FOREACH(applicant, &applicants) {
        const struct node_kind *kind = place(kinds, &open, applicant, out);

        if (kind)
            strings_add(&out[kind - kinds->items].pods, "%s", json_string_at(applicant->pod, "uid"));
        pod_request_clear(&applicant->pod_request);
    }
    VEC_FREE(&applicants);
    VEC_CLEAR(&open, bin_clear);
}
