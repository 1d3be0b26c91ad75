#include "core/request/container_request.h"

#include "base/quantity.h"
#include "core/request/peer_annotations.h"
#include "core/request/resource_names.h"

/* An amount, and the text that gave it, such as "nvidia.com/gpumem: 4096". The text is NULL if none did. */
struct stated {
    uint64_t amount;
    char *source;
};

/* A container's limits, read but not yet put together. */
struct reading {
    requests counted;
    struct stated size[MEASURE_COUNT];
    struct stated pieces; /* the N of "nvidia.com/gpu-10gb: N" */
    bool zero_cards;      /* a count of cards is zero, which switches a size off too */
};

static void request_clear(struct request *request)
{
    free(request->resource_name);
    free(request->choice);
}

void container_request_clear(struct container_request *asked)
{
    VEC_CLEAR(&asked->wanted, request_clear);
}

static void reading_clear(struct reading *reading)
{
    VEC_CLEAR(&reading->counted, request_clear);
    for (int measure = 0; measure < MEASURE_COUNT; measure++)
        free(reading->size[measure].source);
    free(reading->pieces.source);
}

static int state(struct stated *stated, uint64_t amount, const char *key, const char *text, struct error *err)
{
    if (stated->source && stated->amount != amount) {
        error_format(err, 0, "\"%s\" and \"%s: %s\" disagree", stated->source, key, text);
        return error_hint(err, "keep one of them");
    }
    free(stated->source);
    *stated = (struct stated){amount, xasprintf("%s: %s", key, text)};
    return 0;
}

static int read_count(const char *name, const char *text, struct reading *reading, strings *warnings,
                      struct error *err)
{
    const char *meant = resource_kind(name) == RESOURCE_SIZED_PIECES ? NULL : resource_likely_meant(name);
    uint64_t piece_mib = resource_piece_mib(name);
    unsigned count;

    if (amount_of_pieces(text, &count, err) < 0) {
        error_prefix(err, "\"%s: %s\"", name, text);
        if (meant)
            return error_hint(err, "the name may be a slip for %s", meant);
        return error_hint(err, "write a count from 0 to %d, and any size as " RESOURCE_PREFIX "gpu_memory",
                          CLAIM_PIECES_MAX);
    }
    if (resource_kind(name) == RESOURCE_SHARES && count > CLAIM_SHARES_MAX) {
        error_format(err, 0, "\"%s: %s\": a container can have at most %d equal shares", name, text,
                     CLAIM_SHARES_MAX);
        return error_hint(err, "ask for fewer, and have the policy make them larger");
    }
    if (piece_mib) {
        if (state(&reading->size[MEASURE_MEMORY], piece_mib, name, text, err) < 0)
            return -1;
        return state(&reading->pieces, count, name, text, err);
    }
    if (meant)
        strings_add(warnings, "%s is taken as a name from a policy; it may be a slip for %s", name, meant);
    VEC_PUSH(&reading->counted, (struct request){.resource_name = xstrdup(name), .count = count});
    return 0;
}

static int read_limit(const char *name, const char *text, struct reading *reading, strings *warnings,
                      struct error *err)
{
    const struct size_spelling *spelling = resource_size_spelling(name);
    uint64_t amount;

    if (!text)
        return error_set(err, "%s is not a quantity", name);
    if (amount_is_zero(text)) {
        reading->zero_cards |= resource_kind(name) == RESOURCE_CARDS;
        return 0;
    }
    if (!spelling)
        return read_count(name, text, reading, warnings, err);
    if (spelling->parse(text, &amount, err) < 0)
        return error_wrap(err, "\"%s: %s\"", name, text);
    return state(&reading->size[spelling->measure], amount, name, text, err);
}

/* Where some size was written, or NULL if none was. */
static const char *size_source(const struct reading *reading)
{
    for (int measure = 0; measure < MEASURE_COUNT; measure++)
        if (reading->size[measure].source)
            return reading->size[measure].source;
    return NULL;
}

static int read_fraction(const struct request_annotations *annotations, struct reading *reading,
                         struct error *err)
{
    const char *key = KEY_PREFIX "fraction",
               *text = json_string_value(json_object_get(annotations->given, key));
    const struct stated *memory = &reading->size[MEASURE_MEMORY];
    struct stated *fraction = &reading->size[MEASURE_FRACTION];

    if (text && state(fraction, annotations->fraction_ppm, key, text, err) < 0)
        return -1;
    if (memory->source && fraction->source) {
        error_format(err, 0, "\"%s\" and \"%s\" both give the memory, and disagree on most cards",
                     memory->source, fraction->source);
        return error_hint(err, "keep one of them");
    }
    return 0;
}

/* HAMi allows a percentage beside MiB, and then reads only the MiB. */
static bool is_overridden(const json_t *limits, const char *name)
{
    const char *mib = json_string_value(json_object_get(limits, RESOURCE_GPUMEM));

    return streq(name, RESOURCE_GPUMEM_PERCENTAGE) && mib && !amount_is_zero(mib);
}

/* Gives the size to the requests for cards. Slices and equal shares have a size already. */
static int apply_size(struct reading *reading, struct error *err)
{
    bool applied = false;

    VEC_FOREACH(request, &reading->counted) {
        if (resource_kind(request->resource_name) != RESOURCE_CARDS)
            continue;
        CLEANUP_FREE char *count = xasprintf("%u", request->count);

        if (reading->pieces.source &&
            state(&reading->pieces, request->count, request->resource_name, count, err) < 0)
            return -1;
        for (int measure = 0; measure < MEASURE_COUNT; measure++)
            request->size.of[measure] = reading->size[measure].amount;
        applied = true;
    }
    if (!applied && size_source(reading)) {
        error_format(err, 0, "%s has a size of its own, so \"%s\" cannot apply to it",
                     reading->counted.items[0].resource_name, size_source(reading));
        return error_hint(err, "keep one of them");
    }
    return 0;
}

/* Turns the request into that for the group's piece, and keeps its size as the member's own. */
static int join_group(struct container_request *asked, const struct request_annotations *annotations,
                      struct error *err)
{
    struct request *piece = asked->wanted.items;

    if (asked->wanted.count > 1 || piece->count > 1 ||
        resource_kind(piece->resource_name) != RESOURCE_CARDS) {
        error_format(err, 0, "group \"%s\" is one piece, and a member cannot ask for \"%s: %u\"%s",
                     annotations->group, piece->resource_name, piece->count,
                     asked->wanted.count > 1 ? " and more" : "");
        return error_hint(err, "ask for " RESOURCE_PREFIX "gpu_memory alone, or leave the group");
    }
    if (piece->size.of[MEASURE_FRACTION]) {
        error_format(err, 0, "a member of group \"%s\" cannot give its size as a part of a card",
                     annotations->group);
        return error_hint(err, "give it as " RESOURCE_PREFIX "gpu_memory");
    }
    if (annotations->group_memory_mib && piece->size.of[MEASURE_MEMORY] > annotations->group_memory_mib) {
        CLEANUP_FREE char *own = quantity_from_mib(piece->size.of[MEASURE_MEMORY]);
        CLEANUP_FREE char *total = quantity_from_mib(annotations->group_memory_mib);

        error_format(err, 0, "it asks for %s, and all of group \"%s\" has %s", own, annotations->group,
                     total);
        return error_hint(err, "ask for less, or raise " KEY_PREFIX "group-memory in every member");
    }
    asked->own = piece->size;
    piece->size = (struct size){.of[MEASURE_MEMORY] = annotations->group_memory_mib};
    return 0;
}

/* A container can talk to one MPS daemon, and then sees only what that daemon serves. */
static int isolate(struct request *request, enum isolation wished, bool alone, strings *warnings,
                   struct error *err)
{
    bool shares = resource_kind(request->resource_name) == RESOURCE_SHARES;
    bool sized = size_is_set(&request->size);

    if (wished == ISOLATION_MPS && (!alone || (request->count > 1 && !shares))) {
        error_format(err, 0,
                     "\"" KEY_PREFIX "isolation: mps\" cannot serve %s: a container can use only one "
                     "MPS daemon",
                     alone ? "several pieces" : "several GPU requests");
        return error_hint(err, "ask for one piece in each container, or drop the annotation");
    }
    if (wished == ISOLATION_HARDWARE && shares) {
        error_format(err, 0, "%s is a share, which \"" KEY_PREFIX "isolation: hardware\" rules out",
                     request->resource_name);
        return error_hint(err, "ask for " RESOURCE_PREFIX "gpu_memory, or drop the annotation");
    }
    if (wished == ISOLATION_MPS && !shares && !sized)
        strings_add(warnings, "\"" KEY_PREFIX "isolation: mps\" with no size waits for MPS shares named %s",
                    request->resource_name);
    if (shares && !alone)
        strings_add(warnings,
                    "%s beside another GPU request waits for time-sliced shares: MPS cannot serve both",
                    request->resource_name);
    request->isolation = wished;
    return 0;
}

static int compare_requests(const void *left, const void *right)
{
    const struct request *a = left, *b = right;
    int order = request_compare(a, b);

    return order ? order : strcmp(a->resource_name, b->resource_name);
}

int container_request_read(json_t *limits, const struct request_annotations *annotations,
                           struct container_request *out, strings *warnings, struct error *err)
{
    CLEANUP(reading_clear) struct reading reading = {0};
    unsigned total = 0;
    const char *name;
    json_t *value;

    json_object_foreach(limits, name, value)
        if (!is_overridden(limits, name) &&
            read_limit(name, json_string_value(value), &reading, warnings, err) < 0)
            return -1;
    if (read_fraction(annotations, &reading, err) < 0)
        return -1;
    /* Only all of a card's compute keeps others off it. */
    if (json_object_get(annotations->given, KEY_GPU_POLICY) && size_source(&reading) && !annotations->group)
        reading.size[MEASURE_COMPUTE].amount = 100;

    if (!reading.counted.count) {
        if (reading.zero_cards && !reading.pieces.source) {
            if (size_source(&reading))
                strings_add(warnings, "\"%s\" has no effect beside a count of 0", size_source(&reading));
            return 0;
        }
        if (json_object_size(limits) && !size_source(&reading))
            return 0;
        VEC_PUSH(&reading.counted,
                 (struct request){.resource_name = xstrdup(RESOURCE_GPU),
                                  .count = reading.pieces.source ? reading.pieces.amount : 1});
    }
    if (apply_size(&reading, err) < 0)
        return -1;
    out->wanted = TAKE(reading.counted);
    VEC_SORT(&out->wanted, compare_requests);
    if (annotations->group && join_group(out, annotations, err) < 0)
        return -1;

    VEC_FOREACH(request, &out->wanted) {
        if (isolate(request, annotations->isolation, out->wanted.count == 1, warnings, err) < 0)
            return -1;
        request->choice = xstrdup(annotations->choice.data);
        request->same = request->count > 1 ? annotations->same : 0;
        if ((total += request->count) > CLAIM_PIECES_MAX) {
            error_format(err, 0, "its requests add up to more than the %d pieces that a claim holds",
                         CLAIM_PIECES_MAX);
            return error_hint(err, "spread them over several containers");
        }
    }
    return 0;
}

static bool request_covers(const struct request *lender, const struct request *borrower)
{
    if (!streq(lender->resource_name, borrower->resource_name) || lender->count < borrower->count)
        return false;
    if (!size_is_set(&lender->size))
        return true;
    for (int measure = 0; measure < MEASURE_COUNT; measure++)
        if (lender->size.of[measure] < borrower->size.of[measure])
            return false;
    return size_is_set(&borrower->size);
}

bool container_request_covers(const struct container_request *lender,
                              const struct container_request *borrower)
{
    VEC_FOREACH(needed, &borrower->wanted) {
        bool covered = false;

        VEC_FOREACH(held, &lender->wanted)
            covered |= request_covers(held, needed);
        if (!covered)
            return false;
    }
    return true;
}
