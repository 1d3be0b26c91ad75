#include "base/yaml.h"

#include <ctype.h>
#include <strings.h>
#include <yaml.h>

struct reader {
    const char *name, *data;
    const struct yaml *host; /* the scalar that holds the data, or NULL */
    yaml_parser_t parser;
    yaml_event_t event;        /* the current one */
    VEC(struct yaml) anchored; /* a copy of each node with an anchor */
    json_t *anchors;           /* name to position in `anchored` */
    size_t nodes, bytes;       /* made so far */
    struct error *err;
};

static void reader_clear(struct reader *reader)
{
    yaml_event_delete(&reader->event);
    yaml_parser_delete(&reader->parser);
    VEC_CLEAR(&reader->anchored, yaml_clear);
    json_decref(reader->anchors);
}

/* The line of the file, for one that libyaml counts from 0. */
static unsigned file_line(const struct reader *reader, size_t line)
{
    if (!reader->host)
        return (unsigned)line + 1;
    return reader->host->block_line ? reader->host->block_line + (unsigned)line : reader->host->line;
}

#define fail_at(reader, line, ...)                                                                           \
    (error_format((reader)->err, 0, __VA_ARGS__), error_wrap((reader)->err, "%s:%u", (reader)->name, (line)))
#define event_line(reader) file_line((reader), (reader)->event.start_mark.line)

/* libyaml's messages for common mistakes, and the hint that we add to each. */
static const struct {
    const char *problem, *hint;
} hints[] = {
    {"tab character", "indent with spaces, not tabs"},
    {"cannot start any token",
     "indent with spaces, not tabs; remove any ``` line; quote text that starts with @ or %"},
    {"alphabetic or numeric", "put quotes around text that starts with * or &, as in \"*A100*\""},
    {"mapping values are not allowed", "check the indentation, and that a space follows each key's colon"},
    {"expected key", "check that the keys of one map are indented alike"},
    {"expected '-'", "check that the items of one list are indented alike"},
    {"expected ':'", "a key needs a colon and a space after it"},
    {"UTF-8", "save the file as UTF-8"},
};

static int fail_to_parse(struct reader *reader)
{
    const yaml_parser_t *parser = &reader->parser;
    const char *problem = parser->problem ? parser->problem : "out of memory";
    size_t line = parser->problem_mark.line;

    if (parser->error == YAML_READER_ERROR)
        for (size_t i = 0; i < parser->problem_offset; i++)
            line += reader->data[i] == '\n';
    else if (strstr(problem, "expected ':'") || strstr(problem, "end of stream"))
        line = parser->context_mark.line;

    (void)fail_at(reader, file_line(reader, line), "not valid YAML: %s", problem);
    for (size_t i = 0; i < COUNT_OF(hints); i++)
        if (strstr(problem, hints[i].problem))
            return error_hint(reader->err, "%s", hints[i].hint);
    return -1;
}

static int advance(struct reader *reader)
{
    yaml_event_delete(&reader->event);
    return yaml_parser_parse(&reader->parser, &reader->event) ? 0 : fail_to_parse(reader);
}

/* Counts a node and its text against the limits. */
static int count_node(struct reader *reader, size_t bytes, unsigned depth)
{
    if (depth > YAML_DEPTH_MAX)
        return fail_at(reader, event_line(reader), "it is nested more than %d deep", YAML_DEPTH_MAX);
    reader->bytes += bytes;
    if (++reader->nodes > YAML_NODES_MAX || reader->bytes > 2 * YAML_BYTES_MAX)
        return fail_at(reader, event_line(reader),
                       "it is too large: over %d values or %zu MiB, counting aliases", YAML_NODES_MAX,
                       2 * YAML_BYTES_MAX >> 20);
    return 0;
}

static int copy_node(struct reader *reader, const struct yaml *from, unsigned depth, struct yaml *to)
{
    if (count_node(reader, (from->key ? strlen(from->key) : 0) + (from->text ? strlen(from->text) : 0),
                   depth) < 0)
        return -1;
    *to = (struct yaml){.kind = from->kind,
                        .line = from->line,
                        .key = xstrdup(from->key),
                        .text = xstrdup(from->text),
                        .quoted = from->quoted,
                        .block_line = from->block_line};
    VEC_FOREACH(child, &from->children)
        if (copy_node(reader, child, depth + 1, VEC_PUSH(&to->children, {0})) < 0)
            return -1;
    return 0;
}

static int read_node(struct reader *reader, unsigned depth, struct yaml *out);

static int read_alias(struct reader *reader, unsigned depth, struct yaml *out)
{
    const char *anchor = (const char *)reader->event.data.alias.anchor;
    const json_t *position = json_object_get(reader->anchors, anchor);

    if (!position) {
        (void)fail_at(reader, event_line(reader), "*%s refers to no anchor that ends before it", anchor);
        return error_hint(reader->err, "if it is text, write \"*%s\" with the quotes", anchor);
    }
    return copy_node(reader, &reader->anchored.items[json_integer_value(position)], depth, out);
}

/* Only an escape sequence can put a control character in a scalar. Refusing it here keeps it out of
 * messages. */
static bool has_control_character(const char *text, size_t length)
{
    for (const unsigned char *at = (const unsigned char *)text; length--; at++)
        if ((iscntrl(*at) && *at != '\n' && *at != '\r' && *at != '\t') || (*at == 0xc2 && at[1] < 0xa0))
            return true;
    return false;
}

static int read_scalar(struct reader *reader, unsigned depth, struct yaml *out)
{
    const char *text = (const char *)reader->event.data.scalar.value;
    size_t length = reader->event.data.scalar.length;
    yaml_scalar_style_t style = reader->event.data.scalar.style;

    if (count_node(reader, length, depth) < 0)
        return -1;
    if (has_control_character(text, length))
        return fail_at(reader, out->line, "text may not hold a control character");

    out->quoted =
        style != YAML_PLAIN_SCALAR_STYLE || streq((const char *)reader->event.data.scalar.tag, YAML_STR_TAG);
    if (!out->quoted && (!length || streq(text, "~") || strcasecmp(text, "null") == 0))
        return 0;
    out->kind = YAML_SCALAR;
    out->text = xstrdup(text);
    if (style == YAML_LITERAL_SCALAR_STYLE)
        out->block_line = out->line + 1;
    return 0;
}

static int read_list(struct reader *reader, unsigned depth, struct yaml *out)
{
    out->kind = YAML_LIST;
    if (count_node(reader, 0, depth) < 0)
        return -1;
    while (advance(reader) == 0) {
        if (reader->event.type == YAML_SEQUENCE_END_EVENT)
            return 0;
        if (read_node(reader, depth + 1, VEC_PUSH(&out->children, {0})) < 0)
            break;
    }
    return -1;
}

/* Moves into `map` the entries of `source`, a map or a list of maps, whose keys are not yet in `seen`. */
static int merge(struct reader *reader, struct yaml *source, json_t *seen, struct yaml *map)
{
    if (source->kind != YAML_MAP && source->kind != YAML_LIST)
        return fail_at(reader, source->line, "\"<<\" takes a map, or a list of maps");
    VEC_FOREACH(child, &source->children) {
        if (source->kind == YAML_LIST) {
            if (merge(reader, child, seen, map) < 0)
                return -1;
        } else if (!json_object_get(seen, child->key)) {
            json_object_set_new(seen, child->key, json_integer(child->line));
            VEC_PUSH(&map->children, TAKE(*child));
        }
    }
    return 0;
}

static int read_map(struct reader *reader, unsigned depth, struct yaml *out)
{
    json_auto_t *seen = json_object(); /* key to line */
    CLEANUP(yaml_clear) struct yaml merged = {.kind = YAML_LIST};

    out->kind = YAML_MAP;
    if (count_node(reader, 0, depth) < 0)
        return -1;
    while (advance(reader) == 0) {
        CLEANUP(yaml_clear) struct yaml key = {0};

        if (reader->event.type == YAML_MAPPING_END_EVENT)
            return merge(reader, &merged, seen, out);
        if (read_node(reader, depth + 1, &key) < 0)
            break;
        if (key.kind != YAML_SCALAR)
            return fail_at(reader, key.line, "a key must be text");

        bool merges = !key.quoted && streq(key.text, "<<");
        const json_t *earlier = json_object_get(seen, key.text);
        if (earlier && !merges) {
            (void)fail_at(reader, key.line, "\"%s\" is given twice, here and on line %d", key.text,
                          (int)json_integer_value(earlier));
            return error_hint(reader->err, "remove one, or start the next item of a list with \"- \"");
        }
        json_object_set_new(seen, key.text, json_integer(key.line));

        struct yaml *value = VEC_PUSH(merges ? &merged.children : &out->children, {0});
        if (advance(reader) < 0 || read_node(reader, depth + 1, value) < 0)
            break;
        value->line = key.line;
        value->key = TAKE(key.text);
    }
    return -1;
}

/* Reads the node that starts with the current event. What it leaves in `out` on failure can be cleared. */
static int read_node(struct reader *reader, unsigned depth, struct yaml *out)
{
    const yaml_event_t *event = &reader->event;
    CLEANUP_FREE char *anchor = NULL;
    int result;

    out->line = event_line(reader);
    switch (event->type) {
    case YAML_ALIAS_EVENT:
        return read_alias(reader, depth, out);
    case YAML_SEQUENCE_START_EVENT:
        anchor = xstrdup((const char *)event->data.sequence_start.anchor);
        result = read_list(reader, depth, out);
        break;
    case YAML_MAPPING_START_EVENT:
        anchor = xstrdup((const char *)event->data.mapping_start.anchor);
        result = read_map(reader, depth, out);
        break;
    default:
        anchor = xstrdup((const char *)event->data.scalar.anchor);
        result = read_scalar(reader, depth, out);
    }
    if (result < 0 || !anchor)
        return result;
    json_object_set_new(reader->anchors, anchor, json_integer((json_int_t)reader->anchored.count));
    return copy_node(reader, out, depth, VEC_PUSH(&reader->anchored, {0}));
}

/* libyaml compares each such directive with all before it, and copies its prefix into every tag. */
static bool has_tag_directive(const char *data, size_t length)
{
    for (const char *at = data; (at = memmem(at, length - (size_t)(at - data), "%TAG", 4)); at++)
        if (at == data || !isprint((unsigned char)at[-1]))
            return true;
    return false;
}

static int read_stream(struct reader *reader, size_t length, struct yaml *out)
{
    CLEANUP(yaml_clear) struct yaml found = {.line = file_line(reader, 0)};

    if (length > YAML_BYTES_MAX)
        return fail_at(reader, found.line, "it is larger than %zu MiB", YAML_BYTES_MAX >> 20);
    if (has_tag_directive(reader->data, length))
        return fail_at(reader, found.line, "the directive %%TAG is not supported");
    reader->anchors = json_object();
    if (!yaml_parser_initialize(&reader->parser))
        return fail_to_parse(reader);
    yaml_parser_set_input_string(&reader->parser, (const unsigned char *)reader->data, length);

    while (advance(reader) == 0) {
        CLEANUP(yaml_clear) struct yaml document = {0};

        if (reader->event.type == YAML_STREAM_END_EVENT) {
            *out = TAKE(found);
            return 0;
        }
        if (reader->event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        if (advance(reader) < 0 || read_node(reader, 0, &document) < 0)
            break;
        if (document.kind == YAML_NULL)
            continue;
        if (found.kind != YAML_NULL) {
            (void)fail_at(reader, document.line, "a second document starts here");
            return error_hint(reader->err, "keep one document in the file");
        }
        found = TAKE(document);
    }
    return -1;
}

int yaml_read(const char *name, const char *data, size_t length, struct yaml *out, struct error *err)
{
    CLEANUP(reader_clear) struct reader reader = {.name = name, .data = data ? data : "", .err = err};

    return read_stream(&reader, length, out);
}

int yaml_read_embedded(const char *name, const struct yaml *scalar, struct yaml *out, struct error *err)
{
    CLEANUP(reader_clear)
    struct reader reader = {
        .name = name, .data = scalar->text ? scalar->text : "", .host = scalar, .err = err};

    return read_stream(&reader, strlen(reader.data), out);
}

void yaml_clear(struct yaml *node)
{
    free(node->key);
    free(node->text);
    VEC_CLEAR(&node->children, yaml_clear);
    *node = (struct yaml){0};
}

const struct yaml *yaml_get(const struct yaml *map, const char *key)
{
    if (map && map->kind == YAML_MAP)
        VEC_FOREACH(child, &map->children)
            if (streq(child->key, key))
                return child;
    return NULL;
}

static json_t *scalar_to_json(const struct yaml *node)
{
    json_auto_t *value = node->quoted ? NULL : json_loads(node->text, JSON_DECODE_ANY, NULL);

    return json_is_boolean(value) || json_is_number(value) ? TAKE(value) : json_from_text(node->text);
}

json_t *yaml_to_json(const struct yaml *node)
{
    if (!node || node->kind == YAML_NULL)
        return json_null();
    if (node->kind == YAML_SCALAR)
        return scalar_to_json(node);

    json_t *json = node->kind == YAML_MAP ? json_object() : json_array();
    VEC_FOREACH(child, &node->children) {
        if (node->kind == YAML_MAP)
            json_object_set_new(json, child->key, yaml_to_json(child));
        else
            json_array_append_new(json, yaml_to_json(child));
    }
    return json;
}
