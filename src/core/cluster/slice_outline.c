#include "core/cluster/slice_outline.h"

#include "core/api/names.h"
#include "core/cluster/trimmed_objects.h"

#define OUTLINE_ANNOTATION KEY_PREFIX "outline"

/* A copy that shares all but the objects which an outline changes. */
static json_t *copy_to_change(json_t *trimmed)
{
    json_t *copy = json_copy(trimmed), *cards = json_object(), *card;
    const char *name;

    json_object_foreach(json_at(trimmed, "cards"), name, card)
        json_object_set_new(cards, name, json_copy(card));
    json_object_set_new(copy, "cards", cards);
    return copy;
}

json_t *slice_shape(json_t *trimmed)
{
    json_auto_t *rest = copy_to_change(trimmed);
    const char *name;
    json_t *card;

    json_object_del(rest, "metadata");
    json_object_del(rest, "pool");
    json_object_del(rest, "generation");
    json_object_foreach(json_at(rest, "cards"), name, card) {
        json_object_del(card, "uuid");
        /* A block's ID stands for its value. */
        json_object_set(card, "offers", json_array_get(json_at(card, "offers"), 0));
        json_object_set(card, "counters", json_array_get(json_at(card, "counters"), 0));
    }
    return json_digest(rest);
}

static json_t *outline_of(json_t *trimmed)
{
    json_t *uuids = json_object(), *card;
    const char *name;

    json_object_foreach(json_at(trimmed, "cards"), name, card)
        json_object_set(uuids, name, json_at(card, "uuid"));
    return json_build("{s:O?, s:o, s:O, s:O, s:o}", "name", json_at(trimmed, "metadata.name"), "shape",
                      slice_shape(trimmed), "pool", json_at(trimmed, "pool"), "generation",
                      json_at(trimmed, "generation"), "uuids", uuids);
}

void slice_outline_annotate(json_t *resource_slice)
{
    json_t *trimmed = trim_resource_slice(resource_slice);

    if (!trimmed)
        return;

    json_auto_t *outline = outline_of(trimmed);
    CLEANUP_FREE char *text = json_print(outline);

    json_object_set_new(json_ensure(json_at(resource_slice, "metadata"), "annotations", json_object()),
                        OUTLINE_ANNOTATION, json_string(text));
    json_decref(trimmed);
    blocks_drop_unused();
}

bool slice_outline_is_present(const json_t *resource_slice)
{
    return object_annotation(resource_slice, OUTLINE_ANNOTATION) != NULL;
}

json_t *trim_slice_outline(json_t *resource_slice)
{
    const char *text = object_annotation(resource_slice, OUTLINE_ANNOTATION);
    const char *name = json_string_at(resource_slice, "metadata.name");
    json_auto_t *outline = NULL;
    ERROR(ignored);

    if (!name)
        return NULL;
    if (text && json_array_size(json_at(resource_slice, "metadata.managedFields")) <= 1 &&
        json_parse(text, strlen(text), &outline, &ignored) == 0 &&
        streq(json_string_at(outline, "name"), name) && json_string_at(outline, "shape") &&
        json_string_at(outline, "pool"))
        return TAKE(outline);
    return json_build("{s:s}", "name", name);
}

json_t *slice_from_outline(const json_t *outline, json_t *model)
{
    json_t *trimmed = copy_to_change(model), *card;
    const char *name;

    json_object_set_new(trimmed, "metadata",
                        json_build("{s:o}", "name", json_printable(json_string_at(outline, "name"))));
    json_object_set_new(trimmed, "pool", json_printable(json_string_at(outline, "pool")));
    json_object_set_new(trimmed, "generation", json_integer(json_integer_at(outline, "generation")));
    json_object_foreach(json_at(trimmed, "cards"), name, card) {
        const char *uuid = json_string_value(json_object_get(json_at(outline, "uuids"), name));

        if (uuid)
            json_object_set_new(card, "uuid", json_printable(uuid));
        else
            json_object_del(card, "uuid");
    }
    return trimmed;
}
