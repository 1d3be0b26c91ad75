/* Groups the cards and slices for the node's labels. Each figure of a group is the least of any member, so
 * that a label never promises too much. */
#pragma once

#include "core/policy/policy.h"

struct label_group {
    /* What follows "nvidia.com/" in its keys: the name of a resource, "gpu.MODEL" or "display". */
    char *name;

    /* The member with the least memory, and how many are of its kind. */
    const struct card *card;
    const struct profile *profile; /* NULL unless it is a slice */
    uint64_t memory_mib;           /* 0 if unknown */
    unsigned count;

    const struct card *oldest;      /* by compute capability */
    unsigned engines[ENGINE_COUNT]; /* the fewest of any slice */
    unsigned replicas;              /* the fewest of any member; 0 if each is a card that is cut up */
    enum sharing sharing;           /* if all agree */
    bool shared_under_own_name;     /* some member's shares answer to the name that it has whole */
};

typedef VEC(struct label_group) label_groups;

/* They point into the inventory. There is a group "gpu" if any card is offered. */
label_groups label_groups_make(const struct inventory *inventory, const card_configs *adapted);
void label_groups_clear(label_groups *groups);

/* The way of sharing, leaving out the eighths that a card offers beside itself by default. */
enum sharing configured_sharing(const struct share_config *shares);
