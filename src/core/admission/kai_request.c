#include "core/admission/kai_request.h"

#include "core/admission/peers.h"
#include "core/admission/pod_edit.h"
#include "core/request/resource_names.h"

#include <inttypes.h>

static const char *annotation(const json_t *pod, const char *key)
{
    return json_string_value(json_object_get(json_at(pod, "metadata.annotations"), key));
}

static const char *container_memory_key(const json_t *pod)
{
    const char *key;
    json_t *value;

    json_object_foreach(json_at(pod, "metadata.annotations"), key, value)
        if (after_prefix(key, KAI_CONTAINER_PREFIX) && strstr(key, KAI_CONTAINER_MEMORY))
            return key;
    return NULL;
}

const char *kai_annotation(const json_t *pod)
{
    static const char *const keys[] = {KAI_FRACTION, KAI_MEMORY, KAI_DEVICES};

    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (annotation(pod, keys[i]))
            return keys[i];
    return container_memory_key(pod);
}

static int refuse(const json_t *pod, const char *key, const char *hint, struct error *err)
{
    error_format(err, 0, "KAI's annotation %s cannot be \"%.100s\"", key, annotation(pod, key));
    return error_hint(err, "%s", hint);
}

/* It must read both as a float and as a quantity, which leaves decimals with an optional exponent. */
static int read_fraction(const json_t *pod, const char *text, struct kai_request *out, struct error *err)
{
    char *end;
    double value = strtod(text, &end);

    if (text[strspn(text, "0123456789.eE+-")] || *end || !(value >= 1.0 / WHOLE_PPM && value < 1))
        return refuse(pod, KAI_FRACTION, "write a decimal above 0 and below 1, such as \"0.5\"", err);

    /* Rounded down, once the error of binary floating point is out of the way. */
    unsigned ppm = (unsigned)(value * WHOLE_PPM + 1e-6);

    out->fraction = xasprintf("0.%06u", ppm < WHOLE_PPM ? ppm : WHOLE_PPM - 1);
    for (char *last = out->fraction + strlen(out->fraction) - 1; *last == '0'; last--)
        *last = '\0';
    return 0;
}

static int read_memory(const json_t *pod, const char *text, struct kai_request *out, strings *warnings,
                       struct error *err)
{
    uint64_t mib;

    if (!parse_unsigned(text, IMPLAUSIBLE_MIB - 1, &mib) || !mib)
        return refuse(pod, KAI_MEMORY, "write the MiB of one card in digits alone, such as \"2000\"", err);
    if (mib < MEMORY_MIN_MIB) {
        strings_add(warnings, "\"" KAI_MEMORY ": %" PRIu64 "\" gets %dMi, which is the smallest piece", mib,
                    MEMORY_MIN_MIB);
        mib = MEMORY_MIN_MIB;
    }
    json_object_set_new(out->limits, RESOURCE_GPUMEM, json_sprintf("%" PRIu64, mib));
    return 0;
}

static int read_devices(const json_t *pod, struct kai_request *out, struct error *err)
{
    const char *text = annotation(pod, KAI_DEVICES);
    uint64_t count = 1;

    if (text && (!parse_unsigned(text, CLAIM_PIECES_MAX, &count) || !count)) {
        CLEANUP_FREE char *hint = xasprintf("write a count of cards from 1 to %d", CLAIM_PIECES_MAX);

        return refuse(pod, KAI_DEVICES, hint, err);
    }
    if (count > 1)
        json_object_set_new(out->limits, RESOURCE_GPU, json_sprintf("%" PRIu64, count));
    return 0;
}

static int find_container(const json_t *pod, json_t *first, struct kai_request *out, struct error *err)
{
    const char *name = annotation(pod, KAI_CONTAINER);

    out->container = name ? pod_container_named(pod, name) : first;
    if (name && !out->container)
        return refuse(pod, KAI_CONTAINER, "write the name of one of the pod's containers", err);
    return 0;
}

int kai_request_read(const json_t *pod, json_t *first, struct kai_request *out, strings *warnings,
                     struct error *err)
{
    const char *key = kai_annotation(pod), *per_container = container_memory_key(pod);
    const char *fraction = annotation(pod, KAI_FRACTION), *memory = annotation(pod, KAI_MEMORY);

    if (!key)
        return 0;
    if (per_container) {
        error_format(err, 0, "gpucarve does not read KAI's annotation %.150s", per_container);
        return error_hint(err, "give that container the limit " RESOURCE_PREFIX "gpu_memory in its place");
    }
    if (!fraction && !memory) {
        error_format(err, 0, "KAI's annotation %s needs a size", key);
        return error_hint(err, "add the annotation " KAI_FRACTION " or " KAI_MEMORY ", or remove it");
    }
    if (fraction && memory) {
        error_format(err, 0, "KAI's annotations " KAI_FRACTION " and " KAI_MEMORY " both give the size");
        return error_hint(err, "keep one of them");
    }
    out->limits = json_object();
    out->mps = streq(annotation(pod, KAI_MPS), "true");
    if ((fraction ? read_fraction(pod, fraction, out, err) : read_memory(pod, memory, out, warnings, err)) <
            0 ||
        read_devices(pod, out, err) < 0)
        return -1;
    return find_container(pod, first, out, err);
}

void kai_request_clear(struct kai_request *request)
{
    json_decref(request->limits);
    free(request->fraction);
    *request = (struct kai_request){0};
}
