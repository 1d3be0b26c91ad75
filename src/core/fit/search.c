/* The search has two levels. The outer one picks an alternative for each request, and merges the requests
 * that then select the same offers into one demand. The inner one goes through the cards in order, and takes
 * or skips each offer that could serve a demand.
 *
 * Cards are independent, so all that matters on reaching a card is how many offers each demand still lacks.
 * The search remembers those states, and does not try one twice. That keeps a refusal from taking exponential
 * time, as it does in the scheduler. */
#include "core/fit/search.h"

#include "core/fit/exact.h"

/* With more states than this over all cards, none are remembered, and only the step limit bounds the
 * search. */
#define STATES_MAX ((size_t)1 << 18)

/* An offer that matches a request's filter, and that is free unless the pod itself takes its room. */
struct match {
    size_t card;
    const struct offer *offer;
};

struct request_state {
    VEC(struct match) matches; /* by card */
    const struct filter_alternative *alternative;
    unsigned same;               /* the SAME_ bits that its cards must meet */
    const struct fit_card *like; /* with this card; NULL if there are no such bits */
    size_t demand;
    unsigned placed; /* how many of its offers have been reported */
};

struct demand {
    size_t request; /* the first of those that were merged */
    unsigned missing;
    size_t stride; /* what one missing offer adds to the number of the state */
    size_t next_match, candidates;
};

struct candidate {
    struct match match;
    struct demand *demand;
    size_t remaining; /* how many candidates the demand has from this one on */
};

struct search {
    const struct fit_node *node;
    const struct fit_pod *pod;
    struct fit_options options;
    unsigned steps_left;
    struct request_state *requests;
    struct usage *used; /* of each card */

    /* For the alternatives that are being tried. */
    VEC(struct demand) demands;
    VEC(struct candidate) candidates; /* by card, and then by demand */
    VEC(const struct candidate *) taken;
    unsigned missing; /* in all demands */
    size_t state, state_count;
    bool *visited; /* by card and state, or NULL */
};

static void clear_attempt(struct search *search)
{
    VEC_FREE(&search->demands);
    VEC_FREE(&search->candidates);
    VEC_FREE(&search->taken);
    free(TAKE(search->visited));
}

static void search_clear(struct search *search)
{
    clear_attempt(search);
    for (size_t i = 0; i < search->pod->requests.count; i++)
        VEC_FREE(&search->requests[i].matches);
    free(search->requests);
    free(search->used);
}

static bool spend_step(struct search *search)
{
    if (!search->steps_left)
        return false;
    search->steps_left--;
    return true;
}

static void collect_matches(struct search *search, size_t position)
{
    const struct fit_card *card = &search->node->cards.items[position];

    if (!search->options.ignore_holds)
        search->used[position] = card->used;
    VEC_FOREACH(offer, &card->offers->list) {
        if ((offer->closed && !search->options.ignore_closed) ||
            (!search->options.ignore_holds && !fit_has_room(card, offer)))
            continue;
        for (size_t i = 0; i < search->pod->requests.count; i++)
            if (filter_matches(&search->pod->requests.items[i].filter, card->offers, offer))
                VEC_PUSH(&search->requests[i].matches, {position, offer});
    }
}

static bool mixes_ranks(const struct search *search, const struct request_state *request)
{
    return search->options.mix_ranks && request->alternative->kind == ALTERNATIVE_RANK;
}

static bool can_serve(const struct search *search, const struct request_state *request,
                      const struct match *match)
{
    /* A card in MIG mode loses its NVLinks, and only a whole card's device names them. */
    if (request->like &&
        (!fit_cards_are_alike(request->like, &search->node->cards.items[match->card], request->same) ||
         (request->same & SAME_NVLINK_GROUP && !offer_is_whole_card(match->offer))))
        return false;
    return mixes_ranks(search, request) || alternative_matches(request->alternative, match->offer);
}

/* Equal shares of one card or slice differ only in name. If taking one led nowhere, so would taking the
 * next. */
static bool are_interchangeable(const struct candidate *a, const struct candidate *b)
{
    const struct offer *x = a->match.offer, *y = b->match.offer;

    return a->demand == b->demand && a->match.card == b->match.card && x->sharing != SHARING_NONE &&
           x->profile == y->profile && x->start == y->start && x->shares == y->shares &&
           size_equal(&x->fit.up_to, &y->fit.up_to) && memcmp(&x->usage, &y->usage, sizeof(x->usage)) == 0;
}

static bool can_take(const struct search *search, const struct candidate *candidate)
{
    const struct match *match = &candidate->match;
    bool one_per_card = mixes_ranks(search, &search->requests[candidate->demand->request]);

    for (size_t i = search->taken.count; i-- > 0 && search->taken.items[i]->match.card == match->card;)
        if (search->taken.items[i]->match.offer == match->offer ||
            (one_per_card && search->taken.items[i]->demand == candidate->demand))
            return false;
    return counters_allow(&search->node->cards.items[match->card].offers->counters,
                          &search->used[match->card], &match->offer->usage);
}

static void take(struct search *search, const struct candidate *candidate)
{
    VEC_PUSH(&search->taken, candidate);
    usage_add(&search->used[candidate->match.card], &candidate->match.offer->usage);
    candidate->demand->missing--;
    search->missing--;
    search->state -= candidate->demand->stride;
}

static void put_back(struct search *search, const struct candidate *candidate)
{
    search->taken.count--;
    fit_usage_subtract(&search->used[candidate->match.card], &candidate->match.offer->usage);
    candidate->demand->missing++;
    search->missing++;
    search->state += candidate->demand->stride;
}

/* Whether the search has reached the start of this card in this state before. It then failed, or it would
 * have ended. */
static bool is_repeat(struct search *search, size_t position)
{
    size_t card = search->candidates.items[position].match.card;

    if (!search->visited || (position > 0 && search->candidates.items[position - 1].match.card == card))
        return false;

    bool *visited = &search->visited[card * search->state_count + search->state], before = *visited;

    *visited = true;
    return before;
}

/* Takes what is still missing from the candidates at `first` and after. */
static bool take_rest(struct search *search, size_t first)
{
    const struct candidate *failed = NULL;

    if (!search->missing)
        return true;
    for (size_t i = first; i < search->candidates.count && spend_step(search) && !is_repeat(search, i); i++) {
        const struct candidate *candidate = &search->candidates.items[i];

        if (candidate->demand->missing && !(failed && are_interchangeable(failed, candidate)) &&
            can_take(search, candidate)) {
            take(search, candidate);
            if (take_rest(search, i + 1))
                return true;
            put_back(search, candidate);
            failed = candidate;
        }
        if (candidate->demand->missing >= candidate->remaining)
            break; /* without this candidate the demand has too few */
    }
    return false;
}

static bool select_alike(const struct search *search, size_t a, size_t b)
{
    const struct filter_alternative *x = search->requests[a].alternative,
                                    *y = search->requests[b].alternative;

    return x->kind == y->kind && x->value == y->value &&
           search->requests[a].like == search->requests[b].like &&
           search->requests[a].same == search->requests[b].same &&
           !mixes_ranks(search, &search->requests[a]) &&
           filters_match_alike(&search->pod->requests.items[a].filter,
                               &search->pod->requests.items[b].filter);
}

static void merge_demands(struct search *search)
{
    search->missing = 0;
    for (size_t i = 0; i < search->pod->requests.count; i++) {
        struct request_state *request = &search->requests[i];
        size_t at = 0;

        while (at < search->demands.count && !select_alike(search, search->demands.items[at].request, i))
            at++;
        if (at == search->demands.count)
            VEC_PUSH(&search->demands, {.request = i});
        request->demand = at;
        search->demands.items[at].missing += request->alternative->count;
        search->missing += request->alternative->count;
    }
}

/* The state is a number with one digit for each demand: how many offers it lacks. */
static void number_states(struct search *search)
{
    size_t cards = search->node->cards.count;

    search->state_count = 1;
    VEC_FOREACH(demand, &search->demands) {
        demand->stride = search->state_count;
        search->state_count *= demand->missing + 1;
        if (search->state_count * cards > STATES_MAX)
            return;
    }
    search->state = search->state_count - 1;
    search->visited = xcalloc(search->state_count * cards + 1, sizeof(bool));
}

/* Returns false if some demand has too few candidates. */
static bool list_candidates(struct search *search)
{
    for (size_t card = 0; card < search->node->cards.count; card++)
        VEC_FOREACH(demand, &search->demands) {
            const struct request_state *request = &search->requests[demand->request];

            while (demand->next_match < request->matches.count &&
                   request->matches.items[demand->next_match].card == card) {
                const struct match *match = &request->matches.items[demand->next_match++];

                if (spend_step(search) && can_serve(search, request, match))
                    VEC_PUSH(&search->candidates, {*match, demand, 0});
            }
        }
    for (size_t i = search->candidates.count; i-- > 0;)
        search->candidates.items[i].remaining = ++search->candidates.items[i].demand->candidates;
    VEC_FOREACH(demand, &search->demands)
        if (demand->candidates < demand->missing)
            return false;
    return true;
}

static bool try_alternatives(struct search *search)
{
    clear_attempt(search);
    merge_demands(search);
    if (!list_candidates(search))
        return false;
    number_states(search);
    return take_rest(search, 0);
}

static bool has_enough_matches(struct search *search, const struct request_state *request)
{
    unsigned count = 0;

    VEC_FOREACH(match, &request->matches)
        if (spend_step(search) && can_serve(search, request, match) && ++count == request->alternative->count)
            return true;
    return false;
}

static bool choose_cards(struct search *search, size_t position);

/* Tries each alternative of the request at `position`, with each of those of the later requests. */
static bool choose_alternatives(struct search *search, size_t position)
{
    const struct offer_filter *filter = &search->pod->requests.items[position].filter;
    struct request_state *request = &search->requests[position];

    for (unsigned i = 0; i < filter->alternative_count && spend_step(search); i++) {
        request->alternative = &filter->alternatives[i];
        if (has_enough_matches(search, request) && choose_cards(search, position + 1))
            return true;
        if (mixes_ranks(search, request))
            break; /* the other ranks would repeat that */
    }
    return false;
}

/* If the request's cards must have something in common, tries each set of such cards once. */
static bool choose_cards(struct search *search, size_t position)
{
    if (position == search->pod->requests.count)
        return try_alternatives(search);

    const struct request *wanted = search->pod->requests.items[position].request;
    struct request_state *request = &search->requests[position];

    request->same = wanted->count > 1 ? wanted->same | search->options.same : 0;
    if (!request->same)
        return choose_alternatives(search, position);
    VEC_FOREACH(card, &search->node->cards) {
        const struct fit_card *first = search->node->cards.items;

        while (first < card && !fit_cards_are_alike(first, card, request->same))
            first++;
        request->like = card;
        if (first == card && choose_alternatives(search, position))
            return true;
    }
    return false;
}

/* Deals each demand's offers out to the requests that were merged into it. */
static void report_placements(struct search *search, fit_placements *out)
{
    VEC_FOREACH(taken, &search->taken) {
        struct request_state *request = search->requests;

        while (&search->demands.items[request->demand] != (*taken)->demand ||
               request->placed == request->alternative->count)
            request++;
        request->placed++;
        VEC_PUSH(out, {(*taken)->match.card, (*taken)->match.offer, (size_t)(request - search->requests)});
    }
}

static bool has_exact_share(const struct fit_node *node, const struct fit_pod *pod,
                            struct fit_options options)
{
    if (!pod->exact_shares || pod->requests.count != 1 || pod->requests.items->request->count != 1)
        return false;
    VEC_FOREACH(card, &node->cards) {
        struct fit_card idle = fit_card_idle(card);
        struct offer share;

        if (!fit_pod_mismatch(pod, card) &&
            fit_exact_share(options.ignore_holds ? &idle : card, &pod->requests.items->filter, &share) &&
            (!share.closed || options.ignore_closed))
            return true;
    }
    return false;
}

enum search_result fit_search(const struct fit_node *node, const struct fit_pod *pod,
                              struct fit_options options, fit_placements *out)
{
    CLEANUP(search_clear)
    struct search search = {
        .node = node,
        .pod = pod,
        .options = options,
        .steps_left = options.step_limit ? options.step_limit : FIT_STEPS_DEFAULT,
        .requests = xcalloc(pod->requests.count + 1, sizeof(struct request_state)),
        .used = xcalloc(node->cards.count + 1, sizeof(struct usage)),
    };

    if (!out && has_exact_share(node, pod, options))
        return SEARCH_FOUND;
    for (size_t i = 0; i < node->cards.count; i++)
        if (!fit_pod_mismatch(pod, &node->cards.items[i]))
            collect_matches(&search, i);
    /* Without this, a request that nothing serves would be found again under every earlier alternative. */
    for (size_t i = 0; i < pod->requests.count; i++)
        if (!search.requests[i].matches.count)
            return SEARCH_NONE;
    if (!choose_cards(&search, 0))
        return search.steps_left ? SEARCH_NONE : SEARCH_GAVE_UP;
    if (out)
        report_placements(&search, out);
    return SEARCH_FOUND;
}
