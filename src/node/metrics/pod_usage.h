/* Works out what each pod holds and uses of one card. */
#pragma once

#include "node/metrics/reading.h"

struct container_part {
    const char *name; /* NULL while the pod's containers are not known */
    double cards;
};

/* All that one pod has of one card or slice. It borrows its strings. */
struct pod_usage {
    const char *uid, *namespace, *name;
    const struct piece *piece; /* the first */
    int slice_id;              /* below zero for the card */
    VEC(const char *) offers;
    uint64_t granted_mib;

    /* In these, a piece that several pods hold together is divided equally between them. */
    double own_mib, cards;
    VEC(struct container_part) containers;

    int used_mib, percent; /* either may be UTILIZATION_UNKNOWN */
    unsigned processes;
};

struct card_usage {
    VEC(struct pod_usage) pods;
    int unattributed_mib; /* may be UTILIZATION_UNKNOWN */
};

struct card_usage card_usage_of(const struct card_reading *reading);
void card_usage_clear(struct card_usage *usage);

/* The part of the card that a place is, by its memory. */
double place_cards(const struct card *card, const struct place *place);

/* NULL if the process has ended, is hidden from this PID namespace, or is of none of the pods. */
const struct node_pod *node_pod_of_process(const node_pods *pods, unsigned pid);
