#include "core/replay/trace.h"

#include "core/card/models.h"
#include "core/request/annotations.h"

#include <inttypes.h>

#define CARD_MILLI 1000
#define AMOUNT_MAX 1000000000

static int read_text(const json_t *row, const char *column, const char **out, struct error *err)
{
    if (!(*out = json_string_at(row, column)))
        return error_set(err, "there is no column \"%s\"", column);
    return **out ? 0 : error_set(err, "%s is empty", column);
}

static int read_number(const json_t *row, const char *column, uint64_t max, uint64_t *out, struct error *err)
{
    const char *text;

    if (read_text(row, column, &text, err) < 0)
        return -1;
    if (!parse_unsigned(text, max, out))
        return error_set(err, "%s is \"%.40s\", and must be a whole number from 0 to %" PRIu64, column, text,
                         max);
    return 0;
}

static int read_host(const json_t *row, json_t **out, struct error *err)
{
    uint64_t cpu_milli, memory_mib;

    if (read_number(row, "cpu_milli", AMOUNT_MAX, &cpu_milli, err) < 0 ||
        read_number(row, "memory_mib", AMOUNT_MAX, &memory_mib, err) < 0)
        return -1;
    *out = json_build("{s:o,s:o}", "cpu", json_sprintf("%" PRIu64 "m", cpu_milli), "memory",
                      json_sprintf("%" PRIu64 "Mi", memory_mib));
    return 0;
}

int trace_node(const json_t *row, json_t **out, struct error *err)
{
    const char *name, *model = json_string_at(row, "model");
    json_auto_t *allocatable = NULL;
    uint64_t cards;

    if (read_text(row, "sn", &name, err) < 0 || read_host(row, &allocatable, err) < 0 ||
        read_number(row, "gpu", MODELS_CARDS_MAX, &cards, err) < 0)
        return -1;
    json_object_set_new(allocatable, RESOURCE_GPU, json_sprintf("%" PRIu64, cards));
    json_object_set_new(allocatable, "pods", json_sprintf("%d", AMOUNT_MAX));
    *out = json_build("{s:s,s:{s:s,s:{s:s}},s:{s:O}}", "kind", "Node", "metadata", "name", name,
                      "annotations", TRACE_MODEL_ANNOTATION, model && *model ? model : "unknown", "status",
                      "allocatable", allocatable);
    return 0;
}

int trace_pod(const json_t *row, const char *placement, json_t **out, struct error *err)
{
    json_auto_t *host = NULL, *limits = json_object(), *annotations = json_object();
    uint64_t cards, milli;
    const char *name, *spec = json_string_at(row, "gpu_spec");

    if (read_text(row, "name", &name, err) < 0 || read_host(row, &host, err) < 0 ||
        read_number(row, "num_gpu", CLAIM_PIECES_MAX, &cards, err) < 0 ||
        read_number(row, "gpu_milli", CARD_MILLI, &milli, err) < 0)
        return -1;

    CLEANUP(strings_clear) strings models = strings_split(spec ? spec : "", "|");
    CLEANUP_FREE char *product = strings_join(&models, ",");

    if (cards)
        json_object_set_new(limits, RESOURCE_GPU, json_sprintf("%" PRIu64, cards));
    else
        json_object_set_new(annotations, KEY_PLACEMENT, json_string(placement));
    if (cards && milli && milli < CARD_MILLI)
        json_object_set_new(annotations, KEY_PREFIX "fraction",
                            json_sprintf("%" PRIu64 "/%d", milli, CARD_MILLI));
    if (cards && models.count)
        json_object_set_new(annotations, KEY_PREFIX "product", json_string(product));
    *out = json_build("{s:s,s:{s:s,s:O},s:{s:[{s:s,s:{s:O,s:O}}]}}", "kind", "Pod", "metadata", "name", name,
                      "annotations", annotations, "spec", "containers", "name", "main", "resources",
                      "requests", host, "limits", limits);
    return 0;
}
