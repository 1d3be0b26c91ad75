#include "core/admission/claim_template.h"

#include "base/quantity.h"
#include "core/admission/pod_edit.h"
#include "core/offer/card_config.h"

#include <openssl/sha.h>

#define API_VERSION "resource.k8s.io/v1"
#define GROUP_PREFIX CLAIM_PREFIX "group-"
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

/* Members agree if their terms are equal. The spec would not do: it changes with the cluster's version. */
static char *group_terms(const struct request *piece, const struct wishes *wishes)
{
    CLEANUP_FREE char *memory = quantity_from_mib(wishes->group_memory_mib);
    struct text terms = {0};
    const char *key;
    json_t *value;

    text_add(&terms, "%s", wishes->group_memory_mib ? memory : "a whole card");
    if (!streq(piece->resource_name, RESOURCE_GPU))
        text_add(&terms, " of %s", piece->resource_name);
    json_object_foreach(wishes->given, key, value)
        if (!after_prefix(key, KEY_PREFIX "group"))
            text_add(&terms, " with %s \"%s\"", after_prefix(key, KEY_PREFIX), json_string_value(value));
    return terms.data;
}

static json_t *spec_of(const struct record *record, const struct asker *asker, struct claim_options options)
{
    options.group = record->wishes.group;
    options.pod = record_requests(record);

    json_t *spec = claim_spec(&asker->demand.wanted, &options);

    VEC_FREE(&options.pod);
    return spec;
}

json_t *need_make(const struct record *record, const struct asker *asker, struct claim_options options)
{
    const struct wishes *wishes = &record->wishes;
    json_t *spec = spec_of(record, asker, options);

    if (!wishes->group) {
        CLEANUP_FREE char *name = template_name(spec);

        return json_build("{s:s, s:s, s:{s:s, s:{s:s}}, s:{s:o}}", "apiVersion", API_VERSION, "kind",
                          "ResourceClaimTemplate", "metadata", "name", name, "labels", KEY_MANAGED, "true",
                          "spec", "spec", spec);
    }

    CLEANUP_FREE char *terms = group_terms(asker->demand.wanted.items, wishes);
    return json_build("{s:s, s:s, s:{s:s+, s:{s:s}, s:{s:s}}, s:o}", "apiVersion", API_VERSION, "kind",
                      "ResourceClaim", "metadata", "name", GROUP_PREFIX, wishes->group, "labels", KEY_MANAGED,
                      "true", "annotations", KEY_TERMS, terms, "spec", spec);
}

const char *need_group(const char *name)
{
    return after_prefix(name, GROUP_PREFIX);
}

const char *need_terms(const json_t *need)
{
    return json_string_value(json_object_get(json_at(need, "metadata.annotations"), KEY_TERMS));
}

json_t *need_reference(const json_t *need, const char *claim)
{
    return json_build("{s:s, s:s}", "name", claim,
                      need_terms(need) ? "resourceClaimName" : "resourceClaimTemplateName",
                      json_string_at(need, "metadata.name"));
}

const char *need_referred_to(const json_t *reference)
{
    const char *name = json_string_at(reference, "resourceClaimTemplateName");

    if (!name)
        name = json_string_at(reference, "resourceClaimName");
    return after_prefix(json_string_at(reference, "name"), CLAIM_PREFIX) && after_prefix(name, CLAIM_PREFIX)
               ? name
               : NULL;
}

int need_recover(const char *record, const json_t *reference, struct claim_options options, json_t **out,
                 struct error *err)
{
    CLEANUP(record_clear) struct record parsed = {0};

    if (record_parse(record, &parsed, err) < 0)
        return -1;

    const struct asker *owner = record_owner(&parsed, json_string_at(reference, "name"));
    if (!owner || !parsed.wishes.group != !need_group(need_referred_to(reference)))
        return error_set(err, "the annotation " KEY_RECORD " does not describe it");

    /* The pod cannot change, so its name for the template stands even if today's spec has another hash. */
    *out = need_make(&parsed, owner, options);
    json_object_set_new(json_at(*out, "metadata"), "name", json_string(need_referred_to(reference)));
    return 0;
}
