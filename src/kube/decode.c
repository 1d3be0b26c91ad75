#include "kube/decode.h"

#include "base/json_salvage.h"
#include "base/log.h"

/* The API server takes requests of up to 3 MiB, so no single object has this many values. A page of the
 * largest ResourceSlices has about a million. */
#define VALUES_MAX 2000000
#define REPORTED_MAX 64

void decoder_clear(struct decoder *decoder)
{
    strings_clear(&decoder->reported);
}

static void report(struct decoder *decoder, const json_t *object)
{
    const char *namespace = json_string_at(object, "metadata.namespace");
    CLEANUP_FREE char *name = xasprintf("%s%s%s", namespace ? namespace : "", namespace ? "/" : "",
                                        json_string_at(object, "metadata.name"));

    if (decoder->reported.count == REPORTED_MAX && !strings_contain(&decoder->reported, name))
        strings_remove(&decoder->reported, decoder->reported.items[0]);
    if (strings_add_once(&decoder->reported, name))
        log_warning("the object %.400s has a value that cannot be read, such as a NUL character; the rest of "
                    "it is used",
                    name);
}

int decoder_parse(struct decoder *decoder, const char *data, size_t length, json_t **out, struct error *err)
{
    json_auto_t *damaged = json_array();

    if (json_salvage(VALUES_MAX, data, length, out, damaged, err) < 0)
        return -1;
    JSON_FOREACH(object, damaged)
        report(decoder, object);
    return 0;
}
