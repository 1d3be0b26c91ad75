#include "core/replay/registered_cards.h"

#include "core/admission/pod_edit.h"
#include "core/cluster/trimmed_objects.h"

#include <inttypes.h>

/* Cards have ":" between them, and start with "UUID,SPLITS,MEMORY,". Gives them as HAMi's newer JSON. */
static json_t *parse_records(const char *text, size_t type_field)
{
    CLEANUP(strings_clear) strings records = strings_split(text, ":");
    json_t *cards = json_array();

    VEC_FOREACH(record, &records) {
        CLEANUP(strings_clear) strings fields = strings_split(*record, ",");
        uint64_t memory;

        if (fields.count > type_field && parse_unsigned(fields.items[2], INT32_MAX, &memory))
            json_array_append_new(cards, json_build("{s:I, s:o}", "devmem", (json_int_t)memory, "type",
                                                    json_from_text(fields.items[type_field])));
    }
    return cards;
}

void label_registered_cards(json_t *node, uint64_t volcano_memory_factor)
{
    const char *hami = object_annotation(node, HAMI_REGISTER),
               *volcano = object_annotation(node, VOLCANO_REGISTER);

    if ((!hami && !volcano) || json_object_get(json_at(node, "metadata.labels"), RESOURCE_GPU ".count"))
        return;

    json_auto_t *cards = !hami          ? parse_records(volcano, 3)
                         : *hami == '[' ? json_loads(hami, 0, NULL)
                                        : parse_records(hami, 4);
    const char *type = json_string_at(json_array_get(cards, 0), "type");
    uint64_t unit = !hami && volcano_memory_factor ? volcano_memory_factor : 1;

    if (!type)
        return;

    CLEANUP_FREE char *count = xasprintf("%zu", json_array_size(cards));
    CLEANUP_FREE char *memory =
        xasprintf("%" PRIu64, (uint64_t)json_integer_at(json_array_get(cards, 0), "devmem") * unit);

    pod_set_metadata(node, "labels", RESOURCE_GPU ".count", count);
    pod_set_metadata(node, "labels", RESOURCE_GPU ".product", type);
    pod_set_metadata(node, "labels", RESOURCE_GPU ".memory", memory);
}
