#include "core/policy/config_file.h"

#include <strings.h>

static int fail_for_key(const struct config_file *file, const struct yaml *data, const char *key,
                        struct error *err)
{
    CLEANUP(text_clear) struct text keys = {0};

    VEC_FOREACH(entry, &data->children)
        text_join(&keys, ", ", "%s", entry->key);
    if (key)
        return config_fail(file, data, err, "the ConfigMap has no key \"%s\"\n  it has %s", key, keys.data);
    return config_fail(file, data, err,
                       "the ConfigMap has several keys, and none is \"default\"\n"
                       "  give each of %s as a file of its own, or pick one with gpucarve plan --key",
                       keys.data);
}

/* A ConfigMap that is mounted has a file for each key, so such a file is already the one that was picked. */
static bool is_named_for(const struct config_file *file, const char *key)
{
    return streq(basename(file->name), key);
}

static int unwrap_config_map(struct config_file *file, const char *key, struct error *err)
{
    static const struct key keys[] = {
        {.name = "apiVersion", .type = VALUE_TEXT},
        {.name = "kind", .type = VALUE_TEXT, .required = true},
        {.name = "metadata", .type = VALUE_OTHER, .may_be_empty = true},
        {.name = "immutable", .type = VALUE_BOOL},
        {.name = "data", .type = VALUE_OTHER, .required = true},
        {0},
    };
    struct yaml inner = {0};

    if (config_check(file, keys, err) < 0)
        return -1;

    const struct yaml *data = yaml_get(&file->root, "data");
    if (data->kind != YAML_MAP || !data->children.count)
        return config_fail(file, data, err,
                           "\"data\" holds no file\n  write \"default: |\" under it, and the file below");

    if (is_named_for(file, key) && !yaml_get(data, key))
        key = NULL;

    const struct yaml *entry =
        !key && data->children.count == 1 ? data->children.items : yaml_get(data, key ? key : "default");
    if (!entry)
        return fail_for_key(file, data, key, err);
    if (entry->kind != YAML_SCALAR)
        return config_fail(file, entry, err,
                           "\"%s\" is not text, as a ConfigMap's files are\n  write \"%s: |\"", entry->key,
                           entry->key);
    if (yaml_read_embedded(file->name, entry, &inner, err) < 0)
        return -1;
    yaml_clear(&file->root);
    file->root = inner;
    return 0;
}

/* Text that is copied from a web page has no-break spaces, which YAML takes for letters. No value needs
 * one. */
static struct text with_plain_spaces(const char *data, size_t length)
{
    struct text copy = {.data = xcalloc(length + 1, 1)};

    for (size_t i = 0; i < length; i++) {
        bool no_break = data[i] == '\xc2' && i + 1 < length && data[i + 1] == '\xa0';

        copy.data[copy.length++] = (char)(no_break ? ' ' : data[i]);
        i += no_break;
    }
    return copy;
}

int config_open(const char *name, const char *key, const char *data, size_t length, struct config_file *out,
                struct error *err)
{
    CLEANUP(config_clear) struct config_file file = {.name = name};
    CLEANUP(text_clear) struct text plain = with_plain_spaces(data, length);

    if (yaml_read(name, plain.data, plain.length, &file.root, err) < 0)
        return -1;
    if (streq(config_text(&file.root, "kind"), "ConfigMap")) {
        if (unwrap_config_map(&file, key, err) < 0)
            return -1;
    } else if (key && !is_named_for(&file, key)) {
        strings_add(&file.warnings, "%s: the key \"%s\" has no effect, since this is not a ConfigMap", name,
                    key);
    }
    if (file.root.kind != YAML_MAP && file.root.kind != YAML_NULL)
        return config_fail(
            &file, &file.root, err,
            "the file must hold keys and values\n  start it with a line such as \"version: gpucarve.io/v1\"");
    *out = TAKE(file);
    return 0;
}

void config_clear(struct config_file *file)
{
    yaml_clear(&file->root);
    strings_clear(&file->warnings);
}

char *config_where(const struct config_file *file, const struct yaml *node)
{
    return xasprintf("%s:%u", file->name, node->line);
}

const char *config_text(const struct yaml *map, const char *key)
{
    const struct yaml *node = yaml_get(map, key);

    return node ? node->text : NULL;
}

bool config_bool(const struct yaml *map, const char *key, bool fallback)
{
    bool value;

    return config_parse_bool(yaml_get(map, key), &value) ? value : fallback;
}

unsigned config_number(const struct yaml *map, const char *key)
{
    unsigned value;

    return config_parse_number(yaml_get(map, key), &value) ? value : 0;
}

unsigned config_choice(const struct yaml *map, const char *key, const char *const *choices)
{
    const char *text = config_text(map, key);

    for (unsigned i = 0; text && choices[i]; i++)
        if (strcasecmp(text, choices[i]) == 0)
            return i;
    return 0;
}

bool config_parse_bool(const struct yaml *node, bool *out)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on"};

    for (size_t i = 0; node && node->text && i < COUNT_OF(words); i++) {
        if (strcasecmp(node->text, words[i]) == 0) {
            *out = i % 2;
            return true;
        }
    }
    return false;
}

bool config_parse_number(const struct yaml *node, unsigned *out)
{
    CLEANUP_FREE char *digits = xstrdup(node ? node->text : NULL);
    uint64_t value;

    if (digits && has_suffix(digits, ".0"))
        *strrchr(digits, '.') = '\0';
    if (!parse_unsigned(digits, INT32_MAX, &value))
        return false;
    *out = (unsigned)value;
    return true;
}

const char *config_show(const struct yaml *node)
{
    static const char *const shapes[] = {[YAML_NULL] = "", [YAML_LIST] = "[...]", [YAML_MAP] = "{...}"};

    return node->kind == YAML_SCALAR ? node->text : shapes[node->kind];
}

struct config_items config_one_or_many(const struct yaml *node)
{
    if (node && node->kind == YAML_LIST)
        return (struct config_items){node->children.items, node->children.count};
    return (struct config_items){node, node != NULL};
}
