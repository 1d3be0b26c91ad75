/* Parses the list of the fabric's cards that the site's program prints. docs/fabric.md has the format. */
#pragma once

#include "core/policy/policy.h"

struct fabric_card {
    struct card card;
    strings nodes;             /* that can reach it */
    char *attached_to;         /* or NULL */
    struct card_config config; /* from the policy, adapted to the card */
};

struct fabric_list {
    char *driver_version;
    unsigned cuda_version;
    VEC(struct fabric_card) cards; /* by number */
    strings warnings;
};

/* One invalid card fails the whole list. `policy` may be NULL. `overlap` is as for card_config_adapt. */
int fabric_list_read(const char *text, const struct policy *policy, bool overlap, struct fabric_list *out,
                     struct error *err);
void fabric_list_clear(struct fabric_list *list);

/* "fabric.gpucarve.io/gpu-N". */
char *fabric_card_pool(const struct fabric_card *card);
