#include "core/request/resource_names.h"

#include "base/quantity.h"

#include <inttypes.h>
#include <regex.h>

static int parse_whole(const char *text, uint64_t *out, struct error *err)
{
    struct quantity amount;

    if (quantity_parse(text, &amount, err) < 0)
        return -1;
    if (!amount.whole)
        return error_set(err, "it is not a whole number");
    *out = amount.value;
    return 0;
}

/* `number` is what the user may have meant as MiB or GiB, and `key` is what the hint prints before it. */
static int refuse_small(uint64_t number, const char *unit, const char *key, struct error *err)
{
    error_format(err, 0, "that is %" PRIu64 " %s, and the smallest piece is %dMi", number, unit,
                 MEMORY_MIN_MIB);
    if (number >= IMPLAUSIBLE_MIB || !number)
        return error_hint(err, "ask for %dMi or more", MEMORY_MIN_MIB);
    return error_hint(err, "give a unit, as in \"%s%" PRIu64 "%s\"", key, number,
                      number < MEMORY_MIN_MIB ? "Gi" : "Mi");
}

int amount_of_memory(const char *text, uint64_t *out, struct error *err)
{
    struct quantity bytes;

    if (quantity_parse(text, &bytes, err) < 0)
        return -1;
    if (bytes.value < MEMORY_MIN_MIB * MIB)
        return refuse_small(bytes.value, "bytes", "", err);
    *out = (bytes.value + MIB - 1) / MIB;
    return 0;
}

static int parse_mib(const char *text, uint64_t *out, struct error *err)
{
    if (parse_whole(text, out, err) < 0)
        return -1;
    if (*out < MEMORY_MIN_MIB)
        return refuse_small(*out, "MiB", RESOURCE_PREFIX "gpu_memory: ", err);
    if (*out >= IMPLAUSIBLE_MIB) {
        error_format(err, 0, "it counts MiB, so that is %" PRIu64 " MiB", *out);
        return error_hint(err, "write \"" RESOURCE_PREFIX "gpu_memory: %s\"", text);
    }
    return 0;
}

static int parse_percent(const char *text, uint64_t *out, struct error *err)
{
    if (parse_whole(text, out, err) < 0)
        return -1;
    if (*out > 100) {
        error_format(err, 0, "it is a percentage of one card, so at most 100");
        return error_hint(err, "for several pieces, add \"" RESOURCE_GPU ": N\"");
    }
    return 0;
}

static int parse_percent_of_card(const char *text, uint64_t *out, struct error *err)
{
    if (parse_percent(text, out, err) < 0)
        return -1;
    *out *= WHOLE_PPM / 100;
    return 0;
}

const struct size_spelling size_spellings[] = {
    {RESOURCE_PREFIX "gpu_memory", MEASURE_MEMORY, amount_of_memory},
    {RESOURCE_GPUMEM, MEASURE_MEMORY, parse_mib},
    {RESOURCE_GPUMEM_PERCENTAGE, MEASURE_FRACTION, parse_percent_of_card},
    {RESOURCE_GPUCORES, MEASURE_COMPUTE, parse_percent},
    {0},
};

static bool parse_ratio(const char *text, uint64_t *above, uint64_t *below)
{
    size_t length = strcspn(text, "/.");
    CLEANUP_FREE char *head = xstrndup(text, length);
    const char *tail = text + length + (text[length] != '\0');
    uint64_t decimals = 0;

    *below = 1;
    if (text[length] != '.')
        return parse_unsigned(head, UINT32_MAX, above) &&
               (!text[length] || (parse_unsigned(tail, UINT32_MAX, below) && *below));

    if (!parse_unsigned(length ? head : "0", UINT32_MAX, above) || !*tail || tail[strspn(tail, "0123456789")])
        return false;
    for (; *tail && *below < WHOLE_PPM; tail++, *below *= 10)
        decimals = decimals * 10 + (uint64_t)(*tail - '0');
    *above = *above * *below + decimals;
    return true;
}

int amount_of_fraction(const char *text, uint64_t *out, struct error *err)
{
    uint64_t above, below;

    if (!parse_ratio(text, &above, &below))
        return error_set(err, "it is not a fraction");
    if (above > below || above * WHOLE_PPM < below)
        return error_set(err, "it must be above 0 and at most 1");
    *out = above * WHOLE_PPM / below;
    return 0;
}

int amount_of_pieces(const char *text, unsigned *out, struct error *err)
{
    uint64_t count;

    if (parse_whole(text, &count, err) < 0)
        return -1;
    if (count > CLAIM_PIECES_MAX)
        return error_set(err, "that is %" PRIu64 " pieces, and a claim holds at most %d", count,
                         CLAIM_PIECES_MAX);
    *out = (unsigned)count;
    return 0;
}

bool amount_is_zero(const char *text)
{
    struct quantity amount;
    ERROR(ignored);

    return text && quantity_parse(text, &amount, &ignored) == 0 && amount.value == 0;
}

bool amounts_equal(const char *a, const char *b)
{
    struct quantity first, second;
    ERROR(ignored);

    return streq(a, b) || (a && b && quantity_parse(a, &first, &ignored) == 0 &&
                           quantity_parse(b, &second, &ignored) == 0 && first.value == second.value);
}

const struct size_spelling *resource_size_spelling(const char *name)
{
    for (const struct size_spelling *spelling = size_spellings; spelling->name; spelling++)
        if (streq(spelling->name, name))
            return spelling;
    return NULL;
}

uint64_t resource_piece_mib(const char *name)
{
    const char *rest = after_prefix(name, RESOURCE_GPU "-");
    uint64_t gib;

    if (!rest || !has_suffix(rest, "gb"))
        return 0;

    CLEANUP_FREE char *digits = xstrndup(rest, strlen(rest) - strlen("gb"));
    return parse_unsigned(digits, UINT32_MAX, &gib) ? gib * MIB_PER_GIB : 0;
}

uint64_t resource_slice_mib(const char *name)
{
    const char *rest = strstr(name, "g.");
    CLEANUP_FREE char *digits = rest ? xstrndup(rest + 2, strcspn(rest + 2, "g")) : NULL;
    uint64_t gib;

    return parse_unsigned(digits, UINT32_MAX, &gib) ? gib * MIB_PER_GIB : 0;
}

static bool is_foreign(const char *name)
{
    static regex_t pattern;
    static bool compiled;

    if (!compiled && regcomp(&pattern, FOREIGN_RESOURCE_PATTERN, REG_EXTENDED | REG_NOSUB) != 0)
        abort();
    compiled = true;
    return regexec(&pattern, name, 0, NULL, 0) == 0;
}

/* Kubernetes allows 63 characters after the slash. */
bool resource_name_is_valid(const char *name)
{
    const char *rest = after_prefix(name, RESOURCE_PREFIX);
    size_t length =
        strspn(rest ? rest : "", "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.");

    return rest && length > 0 && length <= 63 && !rest[length];
}

enum resource_kind resource_kind(const char *name)
{
    if (!resource_name_is_valid(name) || is_foreign(name))
        return RESOURCE_FOREIGN;
    if (resource_size_spelling(name))
        return RESOURCE_SIZE;
    if (resource_piece_mib(name))
        return RESOURCE_SIZED_PIECES;
    if (has_suffix(name, ".shared"))
        return RESOURCE_SHARES;
    return after_prefix(name, RESOURCE_PREFIX "mig-") ? RESOURCE_SLICES : RESOURCE_CARDS;
}

const char *resource_likely_meant(const char *name)
{
    const char *known[COUNT_OF(size_spellings) + 2] = {RESOURCE_GPU, RESOURCE_GPU ".shared"};
    const char *rests[COUNT_OF(known)] = {0};

    for (size_t i = 0; size_spellings[i].name; i++)
        known[i + 2] = size_spellings[i].name;
    for (size_t i = 0; known[i]; i++)
        rests[i] = after_prefix(known[i], RESOURCE_PREFIX);

    const char *closest = closest_word(after_prefix(name, RESOURCE_PREFIX), rests);
    for (size_t i = 0; known[i]; i++)
        if (rests[i] == closest && !streq(known[i], name))
            return known[i];
    return NULL;
}
