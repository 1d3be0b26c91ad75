#include "core/admission/hami_annotations.h"

#include "core/admission/peers.h"
#include "core/request/card_selector.h"
#include "core/request/peer_annotations.h"

static const char *text_at(const json_t *annotations, const char *key)
{
    return json_string_value(json_object_get(annotations, key));
}

int translation_set(struct translation *out, const char *key, const char *value, const char *source,
                    struct error *err)
{
    const char *own = text_at(out->annotations, key);

    if (own && !streq(own, value)) {
        error_format(err, 0, "the annotations %s and %s disagree", source, key);
        return error_hint(err, "keep one of them");
    }
    json_object_set_new(out->annotations, key, json_from_text(value));
    return 0;
}

/* HAMi compares the whole text with what NVML gives, whose digits are in lower case. */
static bool can_be_a_uuid(const char *item)
{
    CLEANUP(text_clear) struct text cel = {0};
    ERROR(ignored);

    return after_prefix(item, "GPU-") && !strpbrk(item, "ABCDEF") &&
           card_selector_add_uuids(&cel, item, &ignored) == 0;
}

static int add_uuids(const json_t *annotations, const char *key, struct text *list, strings *warnings,
                     struct error *err)
{
    const char *text = text_at(annotations, key), *wrong = NULL;
    bool exclude = streq(key, HAMI_NOUSE_UUID);
    size_t length = list->length;

    if (!text || !text[strspn(text, " \t\r\n")])
        return 0;

    CLEANUP(strings_clear) strings items = strings_split(text, ",");

    VEC_FOREACH(item, &items)
        if (can_be_a_uuid(*item))
            text_join(list, ",", "%s%s", exclude ? "!" : "", *item);
        else
            wrong = *item;
    if (!exclude && list->length == length) {
        error_format(err, 0, "annotation %s is \"%.100s\", which matches no card", key, text);
        return error_hint(err, "write whole UUIDs with their \"GPU-\", in the letter case of nvidia-smi -L");
    }
    if (wrong)
        strings_add(warnings, "\"%.60s\" in %s matches no card: it takes whole UUIDs, and letter case counts",
                    wrong, key);
    return 0;
}

static int translate_uuids(const json_t *annotations, struct translation *out, strings *warnings,
                           struct error *err)
{
    CLEANUP(text_clear) struct text list = {0};

    if (add_uuids(annotations, HAMI_USE_UUID, &list, warnings, err) < 0 ||
        add_uuids(annotations, HAMI_NOUSE_UUID, &list, warnings, err) < 0)
        return -1;
    if (!list.data)
        return 0;
    return translation_set(out, KEY_PREFIX "uuid", list.data,
                           *list.data == '!' ? HAMI_NOUSE_UUID : HAMI_USE_UUID, err);
}

/* The value must contain the card's mode. */
static int translate_hami_mode(const char *mode, struct translation *out, struct error *err)
{
    bool mig = strstr(mode, "mig"), software = strstr(mode, "hami-core") || strstr(mode, "mps");

    if (!mig && !software) {
        error_format(err, 0, "annotation " HAMI_MODE " is \"%.100s\", which matches no card", mode);
        return error_hint(err, "write \"hami-core\", \"mig\" or both, in lower case");
    }
    if (!mig)
        out->mps_key = HAMI_MODE;
    return software ? 0 : translation_set(out, KEY_PREFIX "isolation", "hardware", HAMI_MODE, err);
}

static int translate_volcano_mode(const char *mode, struct translation *out, strings *warnings,
                                  struct error *err)
{
    if (streq(mode, "mig"))
        return translation_set(out, KEY_PREFIX "isolation", "hardware", VOLCANO_MODE, err);
    if (!streq(mode, "hami-core"))
        strings_add(warnings, "\"" VOLCANO_MODE ": %.40s\" has no effect: it is \"hami-core\" or \"mig\"",
                    mode);
    return 0;
}

/* As Go's strconv.ParseBool. */
static bool is_true(const char *text)
{
    static const char *const words[] = {"1", "t", "T", "true", "True", "TRUE"};

    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (streq(text, words[i]))
            return true;
    return false;
}

static void ask_for_idle_cards(struct translation *out, strings *warnings)
{
    json_object_set_new(out->annotations, KEY_GPU_POLICY, json_string("mutex"));
    strings_add(warnings, "\"" KEY_GPU_POLICY ": mutex\" gets whole cards, whatever the size");
}

/* Gives the placement that the list asks for among cards, or NULL. The planner always prefers cards that are
 * joined by NVLink and on one NUMA node, which is what "topology-aware" and "numa" ask. */
static const char *read_card_policies(const char *list, struct translation *out, strings *warnings)
{
    CLEANUP(strings_clear) strings policies = strings_split(list ? list : "", ",");
    const char *placement = NULL;

    VEC_FOREACH(policy, &policies) {
        if (streq(*policy, "mutex"))
            ask_for_idle_cards(out, warnings);
        else if (streq(*policy, "binpack"))
            placement = placement ? placement : "pack";
        else if (streq(*policy, "spread"))
            placement = placement ? placement : "spread";
        else if (!streq(*policy, "topology-aware") && !streq(*policy, "numa"))
            strings_add(warnings, "\"%.40s\" in " KEY_GPU_POLICY " is no policy, and has no effect", *policy);
    }
    return placement;
}

/* The planner has one placement for the node and its cards, where HAMi has one for each. */
static void translate_policies(const json_t *annotations, struct translation *out, strings *warnings)
{
    const char *node_policy = text_at(annotations, HAMI_NODE_POLICY),
               *own = text_at(annotations, KEY_PLACEMENT);
    const char *of_cards = read_card_policies(text_at(annotations, KEY_GPU_POLICY), out, warnings);
    const char *of_nodes = !node_policy ? NULL : streq(node_policy, "spread") ? "spread" : "pack";

    out->placement = own ? own : of_nodes ? of_nodes : of_cards;
    if (of_nodes && !streq(of_nodes, out->placement))
        strings_add(warnings, HAMI_NODE_POLICY " has no effect beside " KEY_PLACEMENT);
    if (of_cards && !streq(of_cards, out->placement))
        strings_add(warnings, KEY_GPU_POLICY " cannot differ from the policy for nodes, so both are \"%s\"",
                    out->placement);
    else if (!of_nodes && streq(of_cards, "spread"))
        strings_add(warnings, "\"" KEY_GPU_POLICY ": spread\" spreads pods over nodes as well as cards");
}

int hami_annotations_translate(const json_t *annotations, bool volcano, struct translation *out,
                               strings *warnings, struct error *err)
{
    const char *hami_mode = text_at(annotations, HAMI_MODE),
               *volcano_mode = text_at(annotations, VOLCANO_MODE);

    json_object_set(out->annotations, KEY_USE_GPUTYPE, json_object_get(annotations, KEY_USE_GPUTYPE));
    json_object_set(out->annotations, KEY_NOUSE_GPUTYPE, json_object_get(annotations, KEY_NOUSE_GPUTYPE));
    if (volcano)
        json_object_set_new(out->annotations, KEY_GPUTYPE_RULE, json_string("volcano"));
    translate_policies(annotations, out, warnings);
    if (translate_uuids(annotations, out, warnings, err) < 0 ||
        (hami_mode && translate_hami_mode(hami_mode, out, err) < 0) ||
        (volcano_mode && translate_volcano_mode(volcano_mode, out, warnings, err) < 0))
        return -1;
    if (is_true(text_at(annotations, HAMI_NUMA_BIND)))
        return translation_set(out, KEY_PREFIX "topology", "numa", HAMI_NUMA_BIND, err);
    return 0;
}
