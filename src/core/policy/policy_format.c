#include "core/policy/policy_format.h"

#include "core/request/resource_names.h"

#define MOST_NAME_LENGTH 63
#define MOST_TIME_SLICES 1024
#define VOLTA 7
#define MPS_MOST_CLIENTS_BEFORE_VOLTA 16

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

int read_resource_name(struct config *config, const struct yaml *node, const char *suffix, char **out,
                       struct error *err)
{
    const char *bare = after_prefix(node->text, RESOURCE_PREFIX);

    if (!bare)
        bare = node->text;
    if (strchr(bare, '/'))
        return config_fail(config, node, err,
                           "\"%s\" is not in the domain nvidia.com\n  write \"" RESOURCE_PREFIX "%s\"",
                           node->text, strrchr(bare, '/') + 1);
    if (!is_dns_subdomain(bare))
        return config_fail(config, node, err,
                           "\"%s\" is not the name of a resource\n  use lower-case letters, digits, \"-\" "
                           "and \".\", as in nvidia.com/rtx-3090",
                           node->text);
    if (strlen(RESOURCE_PREFIX) + strlen(bare) + strlen(suffix) > MOST_NAME_LENGTH)
        return config_fail(config, node, err,
                           "\"" RESOURCE_PREFIX "%s%s\" is longer than %d characters\n  shorten it", bare,
                           suffix, MOST_NAME_LENGTH);
    *out = xasprintf(RESOURCE_PREFIX "%s", bare);

    enum resource_kind kind = resource_kind(*out);
    if (kind == RESOURCE_FOREIGN || kind == RESOURCE_SIZE || kind == RESOURCE_SIZED_PIECES)
        strings_add(&config->warnings,
                    "%s:%u: the webhook takes %s for %s, so only --api device-plugin serves it by that name",
                    config->name, node->line, *out,
                    kind == RESOURCE_FOREIGN ? "another driver's resource" : "a size");
    return 0;
}

int read_replicas(struct config *config, const struct yaml *map, enum sharing sharing, unsigned *out,
                  struct error *err)
{
    unsigned most = sharing == SHARING_MPS ? MPS_MOST_CLIENTS : MOST_TIME_SLICES;

    *out = config_number(map, "replicas");
    if (*out < 1 || *out > most)
        return config_fail(
            config, yaml_get(map, "replicas"), err,
            "\"replicas: %u\" is out of range\n  %s takes from 2 to %u; for no sharing, write 1", *out,
            sharing == SHARING_MPS ? "MPS" : "time-slicing", most);
    if (*out == 1 && sharing == SHARING_MPS)
        strings_add(&config->warnings,
                    "%s:%u: \"replicas: 1\" turns MPS off. To run a whole card under MPS, give its pods the "
                    "annotation gpucarve.io/group",
                    config->name, yaml_get(map, "replicas")->line);
    return 0;
}

int check_mps_clients(const struct share_plan *shares, const struct card *card, const char *where,
                      struct error *err)
{
    if (shares->sharing == SHARING_MPS && card->compute_major < VOLTA &&
        shares->replicas > MPS_MOST_CLIENTS_BEFORE_VOLTA)
        return error_set(err, "%s: GPU %u (%s) takes at most %d MPS clients\n  lower \"replicas\"", where,
                         card->index, card->product, MPS_MOST_CLIENTS_BEFORE_VOLTA);
    return 0;
}
