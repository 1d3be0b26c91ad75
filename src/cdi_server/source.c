#include "cdi_server/source.h"

#include "base/log.h"
#include "cdi/host_spec.h"
#include "gpu/device_nodes.h"
#include "gpu/discover_blocking.h"

int spec_find_files(const struct spec_source *source, const char *version, struct driver_files *out,
                    struct error *err)
{
    load_uvm_if_missing(source->root.path);
    return driver_files_find(&source->root, version, source->gpudirect, out, err);
}

char *spec_render(const struct spec_source *source, const struct inventory *inventory,
                  const struct driver_files *files, strings *problems)
{
    VEC_FOREACH(card, &inventory->cards)
        if (card->failure)
            strings_add(problems, "card %u is left out: %s", card->index, card->failure);

    json_auto_t *spec = cdi_host_spec(inventory, files, source->hook);
    CLEANUP_FREE char *text = allocated(json_dumps(spec, JSON_INDENT(2)));

    return xasprintf("%s\n", text);
}

int spec_generate(const struct spec_source *source, char **out, struct error *err)
{
    CLEANUP(inventory_clear) struct inventory inventory = {0};
    CLEANUP(driver_files_clear) struct driver_files files = {0};
    CLEANUP(strings_clear) strings problems = {0};

    if (gpu_discover_blocking(source->root.path, &inventory, err) < 0 ||
        spec_find_files(source, inventory.driver_version, &files, err) < 0)
        return -1;
    *out = spec_render(source, &inventory, &files, &problems);
    VEC_FOREACH(problem, &problems)
        log_warning("%s", *problem);
    return 0;
}
