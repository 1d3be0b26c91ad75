#include "core/request/card_selector.h"

#include "core/api/names.h"
#include "core/card/product_glob.h"

#include <ctype.h>
#include <inttypes.h>

#define ATTRIBUTE(name) "device.attributes[\"" DRIVER_NAME "\"]." name

/* Together they keep an expression under the 10 KiB that Kubernetes allows. */
#define GLOB_BYTES_MAX 200
#define COMPARISONS_MAX 4
#define UUIDS_MAX 64

#define VERSION_PARTS 3
#define UUID_SHAPE "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"

/* "460" stands for the versions from 460.0.0 up to, but not including, 461.0.0. Each operator accepts some
 * of three ranges: below, within and above. Longer operators come first, so that ">=" is not read as ">". */
static const struct comparison {
    const char *sign;
    bool below, within, above;
} comparisons_by_sign[] = {
    {">=", false, true, true}, {"<=", true, true, false}, {"==", false, true, false},
    {"!=", true, false, true}, {">", false, false, true}, {"<", true, false, false},
    {"=", false, true, false}, {"", false, true, false},
};

static void add_match(struct text *cel, const char *negation, const char *pattern)
{
    if (!pattern)
        return;
    text_join(cel, " && ", "%s" ATTRIBUTE("productName") ".matches(\"(?i)", negation);
    for (const char *at = pattern; *at; at++) {
        if (iscntrl((unsigned char)*at))
            text_add(cel, "\\x%02x", *at);
        else
            text_add(cel, "%s%c", *at == '"' || *at == '\\' ? "\\" : "", *at);
    }
    text_add(cel, "\")");
}

int card_selector_add_product(struct text *cel, const char *globs, struct error *err)
{
    if (strlen(globs) > GLOB_BYTES_MAX)
        return error_set(err, "it is longer than %d bytes", GLOB_BYTES_MAX);

    CLEANUP_FREE char *allowed = product_pattern(globs), *excluded = product_exclusion_pattern(globs);

    if (!allowed && !excluded)
        return error_set(err, "it names no model");
    add_match(cel, "", allowed);
    add_match(cel, "!", excluded);
    return 0;
}

/* Returns how many parts there were, or 0 if `text` is not a version. */
static size_t parse_version(const char *text, uint64_t parts[VERSION_PARTS])
{
    for (size_t count = 0; count < VERSION_PARTS; text++) {
        CLEANUP_FREE char *part = xstrndup(text, strcspn(text, "."));

        if (!parse_unsigned(part, INT32_MAX, &parts[count++]))
            return 0;
        text += strlen(part);
        if (!*text)
            return count;
    }
    return 0;
}

static void add_bound(struct text *cel, const char *joint, const uint64_t *parts, bool below)
{
    text_join(cel, joint,
              "%s" ATTRIBUTE("driverVersion") ".isLessThan(semver(\"%" PRIu64 ".%" PRIu64 ".%" PRIu64 "\"))",
              below ? "" : "!", parts[0], parts[1], parts[2]);
}

/* Returns as parse_version does. */
static size_t parse_comparison(const char *text, const struct comparison **passes,
                               uint64_t parts[VERSION_PARTS])
{
    const char *version;

    for (*passes = comparisons_by_sign; !(version = after_prefix(text, (*passes)->sign));)
        (*passes)++;
    return parse_version(version + strspn(version, " "), parts);
}

static int add_comparison(struct text *cel, const char *text, struct error *err)
{
    const struct comparison *passes;
    CLEANUP(text_clear) struct text bounds = {0};
    uint64_t parts[VERSION_PARTS] = {0};
    size_t count = parse_comparison(text, &passes, parts);

    if (!count)
        return error_set(err, "\"%.100s\" is not a comparison with a version", text);

    if (passes->below != passes->within)
        add_bound(&bounds, "", parts, passes->below);
    parts[count - 1]++;
    if (passes->within != passes->above)
        add_bound(&bounds, passes->within ? " && " : " || ", parts, passes->within);
    text_join(cel, " && ", "(%s)", bounds.data);
    return 0;
}

int card_selector_add_driver_version(struct text *cel, const char *comparisons, struct error *err)
{
    CLEANUP(strings_clear) strings list = strings_split(comparisons, ",");
    CLEANUP(text_clear) struct text all = {0};

    if (!list.count || list.count > COMPARISONS_MAX)
        return error_set(err, "it must hold from 1 to %d comparisons", COMPARISONS_MAX);
    VEC_FOREACH(comparison, &list)
        if (add_comparison(&all, *comparison, err) < 0)
            return -1;
    text_join(cel, " && ", "%s", all.data);
    return 0;
}

bool card_selector_allows_driver(const char *comparisons, const char *version)
{
    CLEANUP(strings_clear) strings list = strings_split(comparisons, ",");
    uint64_t actual[VERSION_PARTS] = {0};

    if (!parse_version(version, actual))
        return false;
    VEC_FOREACH(comparison, &list) {
        const struct comparison *passes;
        uint64_t parts[VERSION_PARTS];
        size_t count = parse_comparison(*comparison, &passes, parts);
        int order = 0;

        for (size_t i = 0; i < count && !order; i++)
            order = COMPARE(actual[i], parts[i]);
        if (!(order < 0 ? passes->below : order > 0 ? passes->above : passes->within))
            return false;
    }
    return true;
}

/* Puts the digits in lower case, as NVML gives them. */
static bool normalize_uuid(char *uuid)
{
    if (!after_prefix(uuid, "GPU-") || strlen(uuid) != strlen("GPU-" UUID_SHAPE))
        return false;
    uuid += strlen("GPU-");
    for (const char *shape = UUID_SHAPE; *shape; shape++, uuid++) {
        if (*shape == '-' ? *uuid != '-' : !isxdigit((unsigned char)*uuid))
            return false;
        *uuid = (char)tolower((unsigned char)*uuid);
    }
    return true;
}

static void add_uuid_list(struct text *cel, strings *uuids, bool exclude)
{
    if (!uuids->count)
        return;
    strings_sort(uuids);

    CLEANUP_FREE char *joined = strings_join(uuids, "\", \"");

    text_join(cel, " && ", "%s(has(%s) ? %s : %s) in [\"%s\"]%s", exclude ? "!(" : "",
              ATTRIBUTE("parentUUID"), ATTRIBUTE("parentUUID"), ATTRIBUTE("uuid"), joined,
              exclude ? ")" : "");
}

int card_selector_add_uuids(struct text *cel, const char *uuids, struct error *err)
{
    CLEANUP(strings_clear) strings choices = strings_split(uuids, ","), allowed = {0}, excluded = {0};

    if (!choices.count || choices.count > UUIDS_MAX)
        return error_set(err, "it must name from 1 to %d cards", UUIDS_MAX);
    VEC_FOREACH(choice, &choices) {
        const char *unwanted = choice_excludes(*choice);
        char *uuid = *VEC_PUSH(unwanted ? &excluded : &allowed, xstrdup(unwanted ? unwanted : *choice));

        if (!normalize_uuid(uuid))
            return error_set(err, "\"%.100s\" is not the UUID of a card", *choice);
    }
    add_uuid_list(cel, &allowed, false);
    add_uuid_list(cel, &excluded, true);
    return 0;
}

bool card_selector_allows_uuid(const char *uuids, const char *uuid)
{
    CLEANUP(strings_clear) strings choices = strings_split(uuids, ",");
    bool any_allows = false, allowed = false;

    VEC_FOREACH(choice, &choices) {
        const char *unwanted = choice_excludes(*choice);

        if (unwanted && strcasecmp(unwanted, uuid) == 0)
            return false;
        any_allows |= !unwanted;
        allowed |= !unwanted && strcasecmp(*choice, uuid) == 0;
    }
    return allowed || !any_allows;
}
