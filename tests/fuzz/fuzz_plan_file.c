/* The output of `gpucarve plan -o json`, as `gpucarve template` reads it back. */
#include "core/dra/node_template.h"
#include "core/policy/labels.h"
#include "support/fuzz.h"
#include "support/mutate_json.h"
#include "support/offering.h"

DEFINE_JSON_MUTATOR

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(offering_clear) struct offering offering = {0};
    card_configs *adapted = &offering.decisions.card_configs;
    json_auto_t *json = NULL;
    ERROR(err);

    if (json_parse((const char *)data, size, &json, &err) < 0 ||
        template_read_plan(json, &offering.inventory, adapted, &err) < 0)
        return 0;
    offering_complete(&offering, size % 2);
    json_decref(labels_make(&offering.inventory, adapted, NULL));
    json_decref(template_resource_slices("node", &offering.catalog, size % 2 ? POOL_COMBINED : POOL_PLAIN));
    return 0;
}
