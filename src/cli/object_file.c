#include "cli/object_file.h"

#include "base/file.h"
#include "base/yaml.h"

#include <ctype.h>

#define FILE_BYTES_MAX ((size_t)1 << 30)
#define UTF8_MARK "\xef\xbb\xbf"

int object_file_read(const char *path, struct text *out, struct error *err)
{
    if (file_read(streq(path, "-") ? "/dev/stdin" : path, FILE_BYTES_MAX, out, err) < 0)
        return -1;
    if (memchr(out->data, '\0', out->length))
        return error_set(
            err, "%s is not UTF-8 text\n  if PowerShell saved it as UTF-16, save it again as UTF-8", path);
    if (after_prefix(out->data, UTF8_MARK)) {
        out->length -= strlen(UTF8_MARK);
        memmove(out->data, out->data + strlen(UTF8_MARK), out->length + 1);
    }
    return 0;
}

static bool holds_strings(const char *key)
{
    static const char *const maps[] = {"limits",   "requests",       "hard",        "allocatable",
                                       "capacity", "labels",         "max",         "min",
                                       "default",  "defaultRequest", "annotations", "nodeSelector"};

    for (size_t i = 0; i < COUNT_OF(maps); i++)
        if (streq(key, maps[i]))
            return true;
    return false;
}

static json_t *as_string(const json_t *scalar)
{
    if (json_is_boolean(scalar))
        return json_string(json_is_true(scalar) ? "true" : "false");
    if (json_is_integer(scalar))
        return json_sprintf("%" JSON_INTEGER_FORMAT, json_integer_value(scalar));
    return json_sprintf("%.15g", json_real_value(scalar));
}

static void make_strings(json_t *value, bool of_strings)
{
    const char *key;
    json_t *member;

    JSON_FOREACH(element, value)
        make_strings(element, false);
    json_object_foreach(value, key, member)
        if (of_strings && (json_is_number(member) || json_is_boolean(member)))
            json_object_set_new(value, key, as_string(member));
        else
            make_strings(member, holds_strings(key));
}

static void add_document(json_t *document, json_t *objects)
{
    const char *list = json_string_at(document, "kind");

    if (!json_at(document, "items")) {
        make_strings(document, false);
        json_array_append(objects, document);
        return;
    }
    /* The items of a typed list, such as a PodList, have no kind of their own. */
    JSON_FOREACH(item, json_at(document, "items")) {
        if (!json_at(item, "kind") && list && has_suffix(list, "List"))
            json_object_set_new(item, "kind", json_stringn(list, strlen(list) - strlen("List")));
        add_document(item, objects);
    }
}

/* `line` is how many come before it in the file. */
static int parse_document(const char *path, const char *text, size_t length, size_t line, json_t *objects,
                          struct error *err)
{
    struct yaml host = {.text = xstrndup(text, length), .block_line = (unsigned)line + 1};
    CLEANUP(yaml_clear) struct yaml document = {0};
    int result = yaml_read_embedded(path, &host, &document, err);

    yaml_clear(&host);
    if (result < 0 && strstr(err->message, "large"))
        return error_hint(err, "get it with -o json, which may be far larger");
    if (result < 0 && memmem(text, length, "{{", 2))
        return error_hint(err, "if it is a chart's template, give the output of helm template");
    if (result < 0 || document.kind == YAML_NULL)
        return result;
    if (document.kind != YAML_MAP)
        return error_set(
            err,
            "%s:%u: that is not a Kubernetes object\n  give manifests, or the output of kubectl get -o json",
            path, document.line);

    json_auto_t *json = yaml_to_json(&document);

    add_document(json, objects);
    return 0;
}

/* A line that starts with "---" ends a document wherever it stands, even in a quoted or block scalar. */
static int parse_yaml(const char *path, const char *text, json_t *objects, struct error *err)
{
    const char *start = text;
    size_t first_line = 0;

    for (size_t line = 0;; line++) {
        bool is_marker = after_prefix(text, "---") && (!text[3] || isspace((unsigned char)text[3]));

        if (is_marker || !*text) {
            if (parse_document(path, start, (size_t)(text - start), first_line, objects, err) < 0)
                return -1;
            start = text;
            first_line = line;
        }
        if (!*text)
            return 0;
        text += strcspn(text, "\n");
        text += *text != '\0';
    }
}

int object_file_parse(const char *path, const struct text *file, json_t *objects, struct error *err)
{
    json_auto_t *json = NULL;

    /* YAML, too, may start with a brace, and several JSON documents with "---" between them are YAML. */
    if (file->data[strspn(file->data, " \t\r\n")] != '{' || strstr(file->data, "\n---") ||
        (has_suffix(path, ".yaml") || has_suffix(path, ".yml")))
        return parse_yaml(path, file->data, objects, err);
    if (json_parse_up_to(SIZE_MAX, file->data, file->length, &json, err) < 0)
        return error_wrap(err, "%s", path);
    add_document(json, objects);
    return 0;
}
