#include "core/policy/policy_format.h"

#include "core/request/resource_names.h"

#define NAME_LENGTH_MAX 63
#define TIME_SLICES_MAX 1024
#define PATTERN_BYTES_MAX 1024
#define VOLTA 7
#define MPS_CLIENTS_BEFORE_VOLTA_MAX 16

/* Lower-case letters, digits and "-", in parts with dots between them. */
static bool is_dns_subdomain(const char *name)
{
    for (;; name++) {
        size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-");

        if (!length || name[0] == '-' || name[length - 1] == '-')
            return false;
        name += length;
        if (*name != '.')
            return !*name;
    }
}

int read_resource_name(struct config_file *file, const struct yaml *node, const char *suffix, char **out,
                       struct error *err)
{
    const char *bare = after_prefix(node->text, RESOURCE_PREFIX);

    if (!bare)
        bare = node->text;
    if (strchr(bare, '/'))
        return config_fail(file, node, err,
                           "\"%s\" is not in the domain nvidia.com\n  write \"" RESOURCE_PREFIX "%s\"",
                           node->text, strrchr(bare, '/') + 1);
    if (!is_dns_subdomain(bare))
        return config_fail(file, node, err,
                           "\"%s\" is not the name of a resource\n  use lower-case letters, digits, \"-\" "
                           "and \".\", as in nvidia.com/rtx-3090",
                           node->text);
    if (strlen(RESOURCE_PREFIX) + strlen(bare) + strlen(suffix) > NAME_LENGTH_MAX)
        return config_fail(file, node, err,
                           "\"" RESOURCE_PREFIX "%s%s\" is longer than %d characters\n  shorten it", bare,
                           suffix, NAME_LENGTH_MAX);
    *out = xasprintf(RESOURCE_PREFIX "%s", bare);

    enum resource_kind kind = resource_kind(*out);
    if (kind == RESOURCE_FOREIGN || kind == RESOURCE_SIZE || kind == RESOURCE_SIZED_PIECES)
        strings_add(&file->warnings,
                    "%s:%u: the webhook takes %s for %s, so only --api device-plugin serves it by that name",
                    file->name, node->line, *out,
                    kind == RESOURCE_FOREIGN ? "another driver's resource" : "a size");
    return 0;
}

int check_pattern_length(const struct config_file *file, const struct yaml *node, size_t length,
                         struct error *err)
{
    if (length > PATTERN_BYTES_MAX)
        return config_fail(file, node, err,
                           "\"%s\" is longer than %d bytes\n  shorten it, or split it over several rules",
                           node->key, PATTERN_BYTES_MAX);
    return 0;
}

int read_replicas(struct config_file *file, const struct yaml *map, enum sharing sharing, unsigned *out,
                  struct error *err)
{
    unsigned most = sharing == SHARING_MPS ? MPS_CLIENTS_MAX : TIME_SLICES_MAX;

    *out = config_number(map, "replicas");
    if (*out < 1 || *out > most)
        return config_fail(
            file, yaml_get(map, "replicas"), err,
            "\"replicas: %u\" is out of range\n  %s takes from 2 to %u; for no sharing, write 1", *out,
            sharing == SHARING_MPS ? "MPS" : "time-slicing", most);
    if (*out == 1 && sharing == SHARING_MPS)
        strings_add(&file->warnings,
                    "%s:%u: \"replicas: 1\" turns MPS off. To run a whole card under MPS, give its pods the "
                    "annotation gpucarve.io/group",
                    file->name, yaml_get(map, "replicas")->line);
    return 0;
}

int check_mps_clients(const struct share_config *shares, const struct card *card, const char *where,
                      struct error *err)
{
    if (shares->sharing == SHARING_MPS && card->compute_major < VOLTA &&
        shares->replicas > MPS_CLIENTS_BEFORE_VOLTA_MAX)
        return error_set(err, "%s: GPU %u (%s) takes at most %d MPS clients\n  lower \"replicas\"", where,
                         card->index, card->product, MPS_CLIENTS_BEFORE_VOLTA_MAX);
    return 0;
}
