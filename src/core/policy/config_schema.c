/* Checks a file's tree against its table of keys, and suggests a fix for each mistake. */
#include "core/policy/config_file.h"

#include <strings.h>

struct checker {
    struct config_file *file;
    const struct key *top;
    struct error *err;
};

#define fail(checker, node, ...) config_fail((checker)->file, (node), (checker)->err, __VA_ARGS__)

static const struct key *find_key(const struct key *keys, const char *name)
{
    for (; keys->name; keys++)
        if ((keys->any_case ? strcasecmp : strcmp)(keys->name, name) == 0)
            return keys;
    return NULL;
}

/* Lists the places that take a key called `name`, other than the row `except`. */
static void find_places(const struct key *keys, const char *path, const char *name, const struct key *except,
                        struct text *places)
{
    static const char *const suffixes[VALUE_OTHER + 1] = {[VALUE_MAPS] = "[]", [VALUE_NAMED] = ".NAME[]"};

    for (; keys->name; keys++) {
        const char *suffix = suffixes[keys->type];
        CLEANUP_FREE char *inner =
            xasprintf("%s%s%s%s", path, *path ? "." : "", keys->name, suffix ? suffix : "");

        if (keys != except && strcasecmp(keys->name, name) == 0)
            text_join(places, " or ", "%s%s", *path ? "under " : "at the top level", path);
        if (keys->keys)
            find_places(keys->keys, inner, name, except, places);
    }
}

static strings key_names(const struct key *keys)
{
    strings names = {0};

    for (; keys->name; keys++)
        strings_add(&names, "%s", keys->name);
    return names;
}

static int fail_unknown(const struct checker *checker, const struct yaml *node, const struct key *keys)
{
    CLEANUP(text_clear) struct text places = {0};
    CLEANUP(strings_clear) strings names = key_names(keys);
    CLEANUP_FREE char *list = strings_join(&names, ", ");

    VEC_PUSH(&names, NULL);
    const char *meant = closest_word(node->key, (const char *const *)names.items);

    find_places(checker->top, "", node->key, NULL, &places);
    if (places.length && !(meant && strcasecmp(meant, node->key) == 0))
        return fail(checker, node, "\"%s\" is misplaced\n  it belongs %s", node->key, places.data);
    (void)fail(checker, node, "\"%s\" is not a known key", node->key);
    if (strchr(node->key, ':'))
        return error_hint(checker->err, "put a space after the colon");
    if (meant)
        return error_hint(checker->err, "did you mean \"%s\"?", meant);
    return error_hint(checker->err, "the keys here are %s", list);
}

static int fail_shape(const struct checker *checker, const struct yaml *node, const struct key *key,
                      const char *wanted)
{
    CLEANUP(text_clear) struct text places = {0};
    CLEANUP(strings_clear) strings names = key_names(key->keys);
    CLEANUP_FREE char *list = strings_join(&names, ", ");

    (void)fail(checker, node, "\"%s\" must be %s, with the keys %s", key->name, wanted, list);
    find_places(checker->top, "", key->name, key, &places);
    if (node->text && strchr(node->text, ':'))
        return error_hint(checker->err, "put a space after the colon in \"%s\"", node->text);
    if (node->kind == YAML_MAP)
        return error_hint(checker->err, "start each item with \"- \"");
    if (node->kind != YAML_LIST)
        return -1;
    if (places.length)
        return error_hint(checker->err, "a list of that name belongs %s", places.data);
    return error_hint(checker->err, "remove the \"- \" in front of its keys");
}

static int check_map(const struct checker *checker, struct yaml *map, const struct key *keys);

static int check_maps(const struct checker *checker, struct yaml *list, const struct key *key)
{
    if (list->kind != YAML_LIST)
        return fail_shape(checker, list, key, "a list of maps");
    VEC_FOREACH(item, &list->children) {
        if (item->kind != YAML_MAP)
            return fail_shape(checker, item, key, "a list of maps");
        if (check_map(checker, item, key->keys) < 0)
            return -1;
    }
    return 0;
}

static int check_text(const struct checker *checker, const struct yaml *node, const char *const *choices)
{
    CLEANUP(text_clear) struct text list = {0};

    if (!node->text)
        return fail(checker, node, "\"%s\" must be text, not %s", node->key, config_show(node));
    if (!choices)
        return 0;
    for (; *choices; choices++) {
        if (strcasecmp(*choices, node->text) == 0)
            return 0;
        text_join(&list, ", ", "%s", *choices);
    }
    return fail(checker, node, "\"%s\" cannot be \"%s\"\n  choose from %s", node->key, node->text, list.data);
}

static int check_value(const struct checker *checker, struct yaml *node, const struct key *key)
{
    unsigned number;
    bool flag;

    if (node->kind == YAML_NULL)
        return fail(checker, node,
                    "\"%s\" has no value\n  give one, indent what belongs under it, or remove it", key->name);

    switch (key->type) {
    case VALUE_TEXT:
        return check_text(checker, node, key->choices);
    case VALUE_BOOL:
        if (!config_parse_bool(node, &flag))
            return fail(checker, node, "\"%s\" must be true or false, not \"%s\"", key->name,
                        config_show(node));
        break;
    case VALUE_NUMBER:
        if (!config_parse_number(node, &number))
            return fail(checker, node, "\"%s\" must be a whole number such as 4, not \"%s\"", key->name,
                        config_show(node));
        break;
    case VALUE_MAP:
        return node->kind == YAML_MAP ? check_map(checker, node, key->keys)
                                      : fail_shape(checker, node, key, "a map");
    case VALUE_MAPS:
        return check_maps(checker, node, key);
    case VALUE_NAMED:
        if (node->kind != YAML_MAP)
            return fail_shape(checker, node, key, "a map from names to lists of maps");
        VEC_FOREACH(list, &node->children)
            if (check_maps(checker, list, &(struct key){list->key, VALUE_MAPS, .keys = key->keys}) < 0)
                return -1;
        break;
    case VALUE_OTHER:
        return node->kind == YAML_MAP && key->keys ? check_map(checker, node, key->keys) : 0;
    }
    return 0;
}

static bool has_usual_value(const struct yaml *node, const struct key *key)
{
    struct config_items values = config_one_or_many(node);

    VEC_FOREACH(value, &values)
        if (!key->usual || strcasecmp(config_show(value), key->usual) != 0)
            return false;
    return true;
}

static int check_map(const struct checker *checker, struct yaml *map, const struct key *keys)
{
    /* All keys are checked before any value. A key with no value is most often followed by its wrongly
     * indented children, and those give the better message. */
    VEC_FOREACH(node, &map->children) {
        const struct key *key = find_key(keys, node->key);

        if (!key)
            return fail_unknown(checker, node, keys);
        if (!streq(node->key, key->name) && yaml_get(map, key->name))
            return fail(checker, node, "\"%s\" is given twice\n  remove one", key->name);
        replace_string(&node->key, key->name);
    }

    for (size_t i = 0; i < map->children.count;) {
        struct yaml *node = &map->children.items[i];
        const struct key *key = find_key(keys, node->key);

        if (node->kind == YAML_NULL && key->may_be_empty) {
            yaml_clear(node);
            VEC_REMOVE(&map->children, node);
            continue;
        }
        if (check_value(checker, node, key) < 0)
            return -1;
        if (key->no_effect && !has_usual_value(node, key))
            strings_add(&checker->file->warnings, "%s:%u: \"%s\" has no effect: %s", checker->file->name,
                        node->line, key->name, key->no_effect);
        i++;
    }

    for (const struct key *key = keys; key->name; key++)
        if (key->required && !yaml_get(map, key->name))
            return fail(checker, map, "\"%s\" is missing\n  add it here, indented like the keys beside it",
                        key->name);
    return 0;
}

int config_check(struct config_file *file, const struct key *keys, struct error *err)
{
    return check_map(&(struct checker){file, keys, err}, &file->root, keys);
}
