#include "cli/peer_options.h"

#include "core/request/resource_names.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./"

static int read_name(const char *pair, struct peer_settings *out, struct error *err)
{
    for (enum volcano_limit limit = 0; limit < VOLCANO_LIMIT_COUNT; limit++) {
        const char *usual = strchr(volcano_name(&(struct peer_settings){0}, limit), '/') + 1;
        const char *rest = after_prefix(pair, usual), *name = rest ? after_prefix(rest, "=") : NULL;

        if (!name || !strchr(name, '/') || name[strspn(name, NAME_CHARACTERS)])
            continue;
        if (resource_kind(name) != RESOURCE_FOREIGN) {
            error_format(err, 0, "--volcano-names cannot give %s another meaning", name);
            return error_hint(err, "leave it out; gpucarve reads that name as docs/requests.md says");
        }
        out->volcano_names[limit] = name;
        return 0;
    }
    error_format(err, 0, "--volcano-names cannot be \"%s\"", pair);
    return error_hint(err,
                      "write vgpu-number, vgpu-memory, vgpu-memory-percentage or vgpu-cores, then \"=\" and "
                      "a name such as example.com/memory");
}

int peer_options_read(const struct peer_options *options, struct peer_settings *out, struct error *err)
{
    if (options->memory_factor &&
        (!parse_unsigned(options->memory_factor, VOLCANO_FACTOR_MAX, &out->volcano_memory_factor) ||
         !out->volcano_memory_factor))
        return error_set(err, "--volcano-memory-factor cannot be \"%s\"; write a number from 1 to %d",
                         options->memory_factor, VOLCANO_FACTOR_MAX);
    VEC_FOREACH(pair, &options->names)
        if (read_name(*pair, out, err) < 0)
            return -1;
    return 0;
}
