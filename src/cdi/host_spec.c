#include "cdi/host_spec.h"

static void add_card(json_t *spec, json_t *all, const struct driver_files *files, const struct card *card)
{
    CLEANUP_FREE char *index = xasprintf("%u", card->index);
    json_t *by_index = cdi_spec_add_device(spec, index);
    json_t *devices[] = {by_index, cdi_spec_add_device(spec, card->uuid), all};

    for (size_t i = 0; i < COUNT_OF(devices); i++) {
        cdi_edit_card(devices[i], files, card);
        cdi_edit_graphics(devices[i], files, card);
    }
}

static void add_slices(json_t *spec, json_t *all, const struct driver_files *files, const struct card *card)
{
    VEC_FOREACH(slice, &card->slices) {
        VEC_FOREACH(instance, &slice->instances) {
            CLEANUP_FREE char *index = xasprintf("%u:%u", card->index, instance->index);

            cdi_edit_slice(cdi_spec_add_device(spec, index), files, card, slice, instance);
            cdi_edit_slice(cdi_spec_add_device(spec, instance->uuid), files, card, slice, instance);
            cdi_edit_slice(all, files, card, slice, instance);
        }
    }
}

json_t *cdi_host_spec(const struct inventory *inventory, const struct driver_files *files, const char *hook)
{
    json_t *spec = cdi_spec_new(HOST_SPEC_KIND, files, hook);
    json_t *management = cdi_spec_add_device(spec, "management");
    json_auto_t *all = json_object();

    VEC_FOREACH(card, &inventory->cards) {
        if (card->failure || card_is_display(card))
            continue;
        cdi_edit_card(management, files, card);
        if (card->mig == MIG_ON)
            add_slices(spec, all, files, card);
        else
            add_card(spec, all, files, card);
    }
    cdi_edit_mig_access(management, files, true);
    /* Also keeps the device from being empty, and so the spec valid, on a host with no card. */
    cdi_edit_env(management, "GPUCARVE_MANAGEMENT", "1");

    if (json_object_size(all))
        json_object_update(cdi_spec_add_device(spec, "all"), all);
    return spec;
}
