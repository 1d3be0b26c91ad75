/* Describes which offers can serve a request. core/dra/claim.c prints a filter as the CEL of a claim, and the
 * functions here match it in C. A new way to select offers needs a case in both, and nowhere else. */
#pragma once

#include "core/offer/offer.h"
#include "core/request/request.h"

/* The most subrequests that Kubernetes allows in a request. */
#define SUBREQUESTS_MAX 8

/* What a filter depends on, apart from the request itself. */
struct filter_context {
    bool alone;    /* the container has no other request */
    bool in_group; /* the piece is for a group, which runs it under an MPS daemon of its own */
    bool flat;     /* as in struct claim_options */
};

enum filter_sharing {
    FILTER_ANY_SHARING,
    FILTER_NOT_SHARED,
    FILTER_MPS,
    FILTER_NOT_MPS,
};

enum alternative_kind {
    ALTERNATIVE_ANY,        /* any offer that passes the filter */
    ALTERNATIVE_SINGLE,     /* a card, a slice or one equal share */
    ALTERNATIVE_NOT_SHARED, /* cards or slices */
    ALTERNATIVE_SHARES,     /* an offer that stands for `value` equal shares */
    ALTERNATIVE_RANK, /* offers of rank `value`. A card has one for each size, so they are on different cards
                       */
};

/* One way to serve the request, with `count` offers. A claim has a subrequest for each. */
struct filter_alternative {
    enum alternative_kind kind;
    unsigned value, count;
};

struct offer_filter {
    const char *resource_name; /* with a size the card's family, and else the offer's own name */
    struct size size;          /* zero for a request by count */
    bool hardware_range;       /* the offer must be the smallest fit among cards and slices, shares aside */
    enum filter_sharing sharing;

    unsigned alternative_count;
    struct filter_alternative alternatives[SUBREQUESTS_MAX]; /* the preferred one first */
};

/* It points into the request. The pod's choice of cards is not part of it: see fit_pod_mismatch. */
struct offer_filter fit_filter(const struct request *request, struct filter_context context);

/* `offer` is one of `offers`. The first function tests only the resource name and the sharing, and the second
 * the size too. Neither looks at the alternatives, or at whether the offer is free. */
bool filter_matches_kind(const struct offer_filter *filter, const struct offers *offers,
                         const struct offer *offer);
bool filter_matches(const struct offer_filter *filter, const struct offers *offers,
                    const struct offer *offer);
bool alternative_matches(const struct filter_alternative *alternative, const struct offer *offer);
/* Whether the offer matches the filter and at least one of its alternatives. */
bool filter_selects(const struct offer_filter *filter, const struct offers *offers,
                    const struct offer *offer);

/* Whether filter_matches gives the same answers for both. */
bool filters_match_alike(const struct offer_filter *a, const struct offer_filter *b);
