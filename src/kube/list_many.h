/* Several lists at once, for command-line tools. Only a page of each is ever in memory whole. */
#pragma once

#include "kube/client.h"

struct kube_listing {
    const char *path; /* NULL: it is passed over */
    /* Gives a new reference to the part of an item that is worth its memory, or NULL to drop the item. */
    json_t *(*keep)(json_t *item);

    /* The outcome, which is one or the other. */
    json_t *items;
    struct error failure;
};

/* Runs the loop until each has its outcome, so it is not for use in a callback. */
void kube_list_many(struct kube *kube, struct kube_listing *lists, size_t count);
void kube_listing_clear(struct kube_listing *list);
