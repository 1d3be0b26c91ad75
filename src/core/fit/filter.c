#include "core/fit/filter.h"

static void add_alternative(struct offer_filter *filter, enum alternative_kind kind, unsigned value,
                            unsigned count)
{
    filter->alternatives[filter->alternative_count++] = (struct filter_alternative){kind, value, count};
}

/* A count means that many cards or slices, or that many equal shares of one. Which it is depends on each
 * node's policy, so the claim offers both unless the request or the context rules one out. */
static void add_count_alternatives(struct offer_filter *filter, const struct request *request, bool flat)
{
    bool only_shares = has_suffix(request->resource_name, ".shared") || request->isolation == ISOLATION_MPS;
    bool may_be_shares = !flat && request->count <= CLAIM_SHARES_MAX && request->isolation == ISOLATION_ANY;

    if (!only_shares)
        add_alternative(filter, ALTERNATIVE_NOT_SHARED, 0, request->count);
    if (only_shares || may_be_shares)
        add_alternative(filter, ALTERNATIVE_SHARES, request->count, 1);
}

struct offer_filter fit_filter(const struct request *request, struct filter_context context)
{
    bool sized = size_is_set(&request->size);
    /* A container can talk to one MPS daemon, and then sees no other device. */
    bool hardware =
        request->isolation == ISOLATION_HARDWARE || (sized && (request->count > 1 || !context.alone));
    struct offer_filter filter = {
        .resource_name = request->resource_name, .size = request->size, .hardware_range = hardware};

    if (hardware || (context.in_group && !sized))
        filter.sharing = FILTER_NOT_SHARED;
    else if (request->isolation == ISOLATION_MPS)
        filter.sharing = FILTER_MPS;
    else if (!context.alone)
        filter.sharing = FILTER_NOT_MPS;

    if (request->count <= 1)
        add_alternative(&filter, sized ? ALTERNATIVE_ANY : ALTERNATIVE_SINGLE, 0, 1);
    else if (!sized)
        add_count_alternatives(&filter, request, context.flat);
    else
        for (unsigned rank = 0; rank < SUBREQUESTS_MAX; rank++)
            add_alternative(&filter, ALTERNATIVE_RANK, rank, request->count);
    return filter;
}

static bool sharing_matches(enum filter_sharing filter, enum sharing sharing)
{
    switch (filter) {
    case FILTER_NOT_SHARED:
        return sharing == SHARING_NONE;
    case FILTER_MPS:
        return sharing == SHARING_MPS;
    case FILTER_NOT_MPS:
        return sharing != SHARING_MPS;
    case FILTER_ANY_SHARING:
        break;
    }
    return true;
}

bool filter_matches_kind(const struct offer_filter *filter, const struct offers *offers,
                         const struct offer *offer)
{
    if (!sharing_matches(filter->sharing, offer->sharing))
        return false;
    if (size_is_set(&filter->size))
        return offer->sized && streq(offers->family, filter->resource_name);
    return streq(offer->resource_name, filter->resource_name);
}

bool filter_matches(const struct offer_filter *filter, const struct offers *offers, const struct offer *offer)
{
    struct fit range = {filter->hardware_range ? offer->hardware_above : offer->fit.above, offer->fit.up_to};

    /* An exact share is for the claim that ordered it. */
    return !offer->exact && (!size_is_set(&filter->size) || fit_serves(&range, &filter->size)) &&
           filter_matches_kind(filter, offers, offer);
}

bool alternative_matches(const struct filter_alternative *alternative, const struct offer *offer)
{
    switch (alternative->kind) {
    case ALTERNATIVE_SINGLE:
        return offer->shares <= 1;
    case ALTERNATIVE_NOT_SHARED:
        return offer->sharing == SHARING_NONE;
    case ALTERNATIVE_SHARES:
        return offer->shares == alternative->value;
    case ALTERNATIVE_RANK:
        return offer->rank == alternative->value;
    case ALTERNATIVE_ANY:
        break;
    }
    return true;
}

bool filter_selects(const struct offer_filter *filter, const struct offers *offers, const struct offer *offer)
{
    for (unsigned i = 0; i < filter->alternative_count; i++)
        if (alternative_matches(&filter->alternatives[i], offer))
            return filter_matches(filter, offers, offer);
    return false;
}

bool filters_match_alike(const struct offer_filter *a, const struct offer_filter *b)
{
    return streq(a->resource_name, b->resource_name) && size_equal(&a->size, &b->size) &&
           a->hardware_range == b->hardware_range && a->sharing == b->sharing;
}
