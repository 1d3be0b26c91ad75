#include "core/admission/claim_template.h"

#include "base/quantity.h"
#include "core/admission/pod_edit.h"
#include "core/offer/card_config.h"

#include <openssl/sha.h>

#define API_VERSION "resource.k8s.io/v1"
#define GROUP_PREFIX CLAIM_PREFIX "group-"
#define OWN_PREFIX CLAIM_PREFIX "pod-"
#define HASH_BYTES 10

static char *template_name(const json_t *spec)
{
    CLEANUP_FREE char *printed = json_print(spec);
    unsigned char digest[SHA256_DIGEST_LENGTH];
    struct text name = {0};

    SHA256((const unsigned char *)printed, strlen(printed), digest);
    text_add(&name, CLAIM_PREFIX);
    for (size_t i = 0; i < HASH_BYTES; i++)
        text_add(&name, "%02x", digest[i]);
    return name.data;
}

/* Members agree if their terms are equal. Specs cannot be compared, as they change with the cluster's
 * version. */
static char *group_terms(const struct request *piece, const struct request_annotations *annotations)
{
    CLEANUP_FREE char *memory = quantity_from_mib(annotations->group_memory_mib);
    struct text terms = {0};
    const char *key;
    json_t *value;

    text_add(&terms, "%s", annotations->group_memory_mib ? memory : "a whole card");
    if (!streq(piece->resource_name, RESOURCE_GPU))
        text_add(&terms, " of %s", piece->resource_name);
    json_object_foreach(annotations->given, key, value)
        if (!after_prefix(key, KEY_PREFIX "group"))
            text_add(&terms, " with %s \"%s\"",
                     after_prefix(key, KEY_PREFIX) ? after_prefix(key, KEY_PREFIX) : key,
                     json_string_value(value));
    return terms.data;
}

json_t *claim_template_spec(const struct pod_request *pod_request, const struct container_entry *entry,
                            struct claim_options options)
{
    options.group = pod_request->annotations.group;
    options.pod = pod_request_all(pod_request);

    json_t *spec = claim_spec(&entry->asked.wanted, &options);

    VEC_FREE(&options.pod);
    return spec;
}

json_t *claim_template_make(const struct pod_request *pod_request, const struct container_entry *entry,
                            struct claim_options options)
{
    const struct request_annotations *annotations = &pod_request->annotations;
    json_t *spec = claim_template_spec(pod_request, entry, options);

    if (!annotations->group) {
        CLEANUP_FREE char *name = template_name(spec);

        return json_build("{s:s, s:s, s:{s:s, s:{s:s}}, s:{s:o}}", "apiVersion", API_VERSION, "kind",
                          "ResourceClaimTemplate", "metadata", "name", name, "labels", KEY_MANAGED, "true",
                          "spec", "spec", spec);
    }

    CLEANUP_FREE char *terms = group_terms(entry->asked.wanted.items, annotations);
    return json_build("{s:s, s:s, s:{s:s+, s:{s:s}, s:{s:s}}, s:o}", "apiVersion", API_VERSION, "kind",
                      "ResourceClaim", "metadata", "name", GROUP_PREFIX, annotations->group, "labels",
                      KEY_MANAGED, "true", "annotations", KEY_TERMS, terms, "spec", spec);
}

char *claim_template_terms_wanted(const char *pod_request)
{
    CLEANUP(pod_request_clear) struct pod_request parsed = {0};
    ERROR(ignored);

    if (pod_request_parse(pod_request, &parsed, &ignored) < 0 || !parsed.annotations.group ||
        !parsed.containers.count)
        return NULL;
    return group_terms(parsed.containers.items[0].asked.wanted.items, &parsed.annotations);
}

const char *claim_template_group(const char *name)
{
    return after_prefix(name, GROUP_PREFIX);
}

const char *claim_template_terms(const json_t *object)
{
    return json_string_value(json_object_get(json_at(object, "metadata.annotations"), KEY_TERMS));
}

json_t *claim_template_reference(const json_t *object, const char *claim)
{
    return json_build("{s:s, s:s}", "name", claim,
                      claim_template_terms(object) ? "resourceClaimName" : "resourceClaimTemplateName",
                      json_string_at(object, "metadata.name"));
}

json_t *own_claim_reference(const char *pod_id, const char *claim)
{
    return json_build("{s:s, s:o}", "name", claim, "resourceClaimName",
                      json_sprintf(OWN_PREFIX "%s-%s", pod_id, after_prefix(claim, CLAIM_PREFIX)));
}

bool is_own_claim(const char *name)
{
    return after_prefix(name, OWN_PREFIX);
}

const char *own_claim_named_by(const json_t *reference)
{
    const char *name = json_string_at(reference, "resourceClaimName");

    return after_prefix(json_string_at(reference, "name"), CLAIM_PREFIX) && is_own_claim(name) ? name : NULL;
}

const char *claim_template_named_by(const json_t *reference)
{
    const char *name = json_string_at(reference, "resourceClaimTemplateName");

    if (!name && !own_claim_named_by(reference))
        name = json_string_at(reference, "resourceClaimName");
    return after_prefix(json_string_at(reference, "name"), CLAIM_PREFIX) && after_prefix(name, CLAIM_PREFIX)
               ? name
               : NULL;
}

int claim_template_recover(const char *pod_request, const json_t *reference, struct claim_options options,
                           json_t **out, struct error *err)
{
    CLEANUP(pod_request_clear) struct pod_request parsed = {0};

    if (pod_request_parse(pod_request, &parsed, err) < 0)
        return -1;

    const struct container_entry *owner = pod_request_owner(&parsed, json_string_at(reference, "name"));
    if (!owner || !parsed.annotations.group != !claim_template_group(claim_template_named_by(reference)))
        return error_set(err, "the annotation " KEY_REQUEST " does not describe it");

    /* The pod cannot change, so the template gets the name that the pod has for it, even if a newer gpucarve
     * or Kubernetes would give its spec another hash. */
    *out = claim_template_make(&parsed, owner, options);
    json_object_set_new(json_at(*out, "metadata"), "name", json_string(claim_template_named_by(reference)));
    return 0;
}
