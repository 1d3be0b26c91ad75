#include "core/request/peer_annotations.h"

#define PRODUCT "device.attributes[\"" DRIVER_NAME "\"].productName"
/* Their device plugins put this in front of a model's name, and manifests may have it. Newer versions of
 * HAMi's leave it out where the name starts with NVIDIA, which loses no match. */
#define VENDOR "NVIDIA-"
/* Kubernetes allows 10 KiB in an expression. */
#define CEL_BYTES_MAX 10000

static const char *text_at(const json_t *annotations, const char *key)
{
    return json_string_value(json_object_get(annotations, key));
}

static bool is_volcanos(const json_t *annotations)
{
    return streq(text_at(annotations, KEY_GPUTYPE_RULE), "volcano");
}

/* NULL if the list has no effect. To HAMi a blank one is none, and to Volcano "use" switches "nouse" off. */
static const char *list_at(const json_t *annotations, const char *key)
{
    const char *list = text_at(annotations, key);

    if (is_volcanos(annotations))
        return streq(key, KEY_NOUSE_GPUTYPE) && text_at(annotations, KEY_USE_GPUTYPE) ? NULL : list;
    return list && list[strspn(list, " \t\r\n")] ? list : NULL;
}

/* Volcano keeps the spaces around an item, and an empty item is in every name. */
static strings items_of(const char *list, bool volcano)
{
    strings items = {0};

    if (!volcano)
        return strings_split(list, ",");
    do {
        size_t length = strcspn(list, ",");

        VEC_PUSH(&items, xstrndup(list, length));
        list += length;
    } while (*list++);
    return items;
}

static void add_test(struct text *cel, const char *list, bool volcano, bool exclude)
{
    CLEANUP(strings_clear) strings items = items_of(list, volcano);
    CLEANUP(text_clear) struct text pattern = {0};

    if (!items.count) {
        text_join(cel, " && ", "%s", exclude ? "true" : "false");
        return;
    }
    VEC_FOREACH(item, &items) {
        text_add(&pattern, "%s", item == items.items ? "(?i)" : "|");
        for (const char *at = *item; *at; at++)
            text_add(&pattern, "%s%c", strchr("\\^$.|?*+()[]{}", *at) ? "\\" : "", *at);
    }

    /* JSON's escapes are all valid in CEL. */
    json_auto_t *string = json_from_text(pattern.data);
    CLEANUP_FREE char *literal = allocated(json_dumps(string, JSON_ENCODE_ANY));

    text_join(cel, " && ", "%s(\"" VENDOR "\" + " PRODUCT ").matches(%s)", exclude ? "!" : "", literal);
}

static void keep(struct request_annotations *out, const json_t *annotations, const char *key)
{
    if (!out->given)
        out->given = json_object();
    json_object_set(out->given, key, json_object_get(annotations, key));
}

int peer_annotations_read(json_t *annotations, struct request_annotations *out, struct error *err)
{
    static const char *const keys[] = {KEY_USE_GPUTYPE, KEY_NOUSE_GPUTYPE};
    bool volcano = is_volcanos(annotations);

    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        const char *list = list_at(annotations, keys[i]);

        if (!list)
            continue;
        add_test(&out->choice, list, volcano, streq(keys[i], KEY_NOUSE_GPUTYPE));
        if (out->choice.length > CEL_BYTES_MAX) {
            error_format(err, 0, "annotation %s is too long for a claim's selector", keys[i]);
            return error_hint(err, "list fewer models");
        }
        keep(out, annotations, keys[i]);
        if (volcano)
            keep(out, annotations, KEY_GPUTYPE_RULE);
    }
    if (streq(text_at(annotations, KEY_GPU_POLICY), "mutex"))
        keep(out, annotations, KEY_GPU_POLICY);
    return 0;
}

static bool lists(const char *list, bool volcano, const char *name)
{
    CLEANUP(strings_clear) strings items = items_of(list, volcano);

    VEC_FOREACH(item, &items)
        if (strcasestr(name, *item))
            return true;
    return false;
}

bool gputype_allows(const json_t *given, const char *product)
{
    const char *use = list_at(given, KEY_USE_GPUTYPE), *nouse = list_at(given, KEY_NOUSE_GPUTYPE);
    bool volcano = is_volcanos(given);

    if (!product)
        return !use && !nouse;

    CLEANUP_FREE char *name = xasprintf(VENDOR "%s", product);

    return (!use || lists(use, volcano, name)) && (!nouse || !lists(nouse, volcano, name));
}

char *gputype_describe(const json_t *given)
{
    const char *use = list_at(given, KEY_USE_GPUTYPE), *nouse = list_at(given, KEY_NOUSE_GPUTYPE);

    if (!nouse)
        return xstrdup(use);
    return use ? xasprintf("%s, but not %s", use, nouse) : xasprintf("anything but %s", nouse);
}
