#include "cli/outline_fetch.h"

#include "core/api/names.h"
#include "core/cluster/slice_outline.h"
#include "core/cluster/trimmed_objects.h"

#include <sys/param.h>

#define COLLECTION "/apis/resource.k8s.io/v1/resourceslices"
#define OURS "fieldSelector=spec.driver=" DRIVER_NAME
/* Each ResourceSlice can take a megabyte of memory. */
#define READS_AT_ONCE 8

typedef VEC(json_t *) outline_refs;

struct slices_read {
    json_t *by_name, *by_shape; /* trimmed */
};

/* They come from the API server's cache, as the scheduler's ResourceSlices do. For any other list it may have
 * to decode them all from etcd, however little it sends. */
struct kube_listing outline_listing(void)
{
    return (struct kube_listing){.path = COLLECTION "?resourceVersion=0&" OURS "&" METADATA_ONLY,
                                 .keep = trim_slice_outline};
}

/* The shape is worked out afresh, so one that has changed since the list is no model for what it was. */
static void note_read(struct slices_read *read, const json_t *outline, json_t *trimmed)
{
    json_auto_t *shape = slice_shape(trimmed);

    json_object_set(read->by_name, json_string_at(outline, "name"), trimmed);
    json_object_set(read->by_shape, json_string_value(shape), trimmed);
}

/* Each is read as a list of one, which takes no other right. Returns false if one is refused or gone. */
static bool read_some(struct kube *kube, json_t *const *outlines, size_t count, struct slices_read *read)
{
    struct kube_listing lists[READS_AT_ONCE] = {0};
    CLEANUP(strings_clear) strings paths = {0};
    bool complete = true;

    for (size_t i = 0; i < count; i++) {
        lists[i].path = *VEC_PUSH(
            &paths, kube_path(COLLECTION "?" OURS ",metadata.name=%s", json_string_at(outlines[i], "name")));
        lists[i].keep = trim_resource_slice;
    }
    kube_list_many(kube, lists, count);
    for (size_t i = 0; i < count; i++) {
        if (json_array_size(lists[i].items))
            note_read(read, outlines[i], json_array_get(lists[i].items, 0));
        else
            complete = false;
        kube_listing_clear(&lists[i]);
    }
    return complete;
}

/* Reads those that have no model yet; with `one_of_a_shape`, only the first of each shape. */
static bool read_missing(struct kube *kube, json_t *outlines, bool one_of_a_shape, struct slices_read *read)
{
    json_auto_t *asked = json_object();
    outline_refs wanted = {0};

    JSON_FOREACH(outline, outlines) {
        const char *shape = json_string_at(outline, "shape");

        if (json_object_get(read->by_name, json_string_at(outline, "name")) ||
            json_object_get(read->by_shape, shape) || json_object_get(asked, shape))
            continue;
        VEC_PUSH(&wanted, outline);
        if (one_of_a_shape && shape)
            json_object_set_new(asked, shape, json_true());
    }

    bool complete = wanted.count <= MAX(READS_AT_ONCE, json_array_size(outlines) / 2);

    for (size_t at = 0; complete && at < wanted.count; at += READS_AT_ONCE)
        complete = read_some(kube, wanted.items + at, MIN(READS_AT_ONCE, wanted.count - at), read);
    VEC_FREE(&wanted);
    return complete;
}

bool outlines_complete(struct kube *kube, json_t *outlines)
{
    json_auto_t *by_name = json_object(), *by_shape = json_object();
    struct slices_read read = {by_name, by_shape};

    if (!read_missing(kube, outlines, true, &read) || !read_missing(kube, outlines, false, &read))
        return false;
    for (size_t i = 0; i < json_array_size(outlines); i++) {
        const json_t *outline = json_array_get(outlines, i);
        json_t *own = json_object_get(by_name, json_string_at(outline, "name"));

        json_array_set_new(
            outlines, i,
            own ? json_incref(own)
                : slice_from_outline(outline, json_object_get(by_shape, json_string_at(outline, "shape"))));
    }
    return true;
}
