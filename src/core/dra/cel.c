#include "core/dra/cel.h"

#include "base/quantity.h"

#include <ctype.h>
#include <regex.h>

#define DEPTH_MAX 32
#define PATTERN_LENGTH_MAX 200
/* Each nested repeat can double the memory that regcomp takes. */
#define REPEATS_MAX 6
#define VERSION_PART_MAX 100000

/* Each parse_ function evaluates what it reads, and gives a new reference, or NULL for an unknown value. */
struct parser {
    const char *at;
    json_t *variables;
    unsigned depth;
    bool failed;
};

static json_t *parse_or(struct parser *parser);

static bool take(struct parser *parser, const char *token)
{
    parser->at += strspn(parser->at, " \t\r\n");

    const char *rest = parser->failed ? NULL : after_prefix(parser->at, token);

    parser->at = rest ? rest : parser->at;
    return rest;
}

static void expect(struct parser *parser, const char *token)
{
    parser->failed |= !take(parser, token);
}

static char *take_word(struct parser *parser)
{
    size_t length = 0;

    take(parser, "");
    while (isalnum((unsigned char)parser->at[length]) || parser->at[length] == '_')
        length++;
    parser->failed |= !length;
    parser->at += length;
    return xstrndup(parser->at - length, length);
}

json_t *cel_version(const char *text)
{
    CLEANUP(strings_clear) strings parts = strings_split(text ? text : "", ".");
    uint64_t part = 0;
    double sum = 0;

    if (parts.count != 2 && parts.count != 3)
        return NULL;
    for (size_t i = 0; i < 3; i++, part = 0) {
        if (i < parts.count && !parse_unsigned(parts.items[i], VERSION_PART_MAX - 1, &part))
            return NULL;
        sum = sum * VERSION_PART_MAX + (double)part;
    }
    return json_real(sum);
}

static json_t *quantity_of(const char *text)
{
    struct quantity quantity;
    ERROR(ignored);

    return text && quantity_parse(text, &quantity, &ignored) == 0 && quantity.whole
               ? json_real((double)quantity.value)
               : NULL;
}

static json_t *parse_string(struct parser *parser, char quote)
{
    size_t length = strcspn(parser->at, (const char[]){quote, '\\', '\0'});
    json_t *text = json_stringn(parser->at, length);

    parser->at += length;
    expect(parser, (const char[]){quote, '\0'});
    return text;
}

static json_t *parse_list(struct parser *parser)
{
    json_auto_t *list = json_array();
    bool known = true;

    while (!take(parser, "]") && !parser->failed) {
        known &= json_array_append_new(list, parse_or(parser)) == 0;
        take(parser, ",");
    }
    return known ? TAKE(list) : NULL;
}

static json_t *parse_binding(struct parser *parser)
{
    CLEANUP_FREE char *name = take_word(parser);
    json_t *outer = parser->variables;
    json_auto_t *inner = json_copy(outer);

    expect(parser, ",");
    json_object_del(inner, name);
    json_object_set_new(inner, name, parse_or(parser));
    expect(parser, ",");
    parser->variables = inner;

    json_t *value = parse_or(parser);

    parser->variables = outer;
    expect(parser, ")");
    return value;
}

static json_t *parse_function(struct parser *parser, const char *name)
{
    json_auto_t *argument = parse_or(parser);

    expect(parser, ")");
    if (streq(name, "has"))
        return argument ? json_boolean(!json_is_null(argument)) : NULL;
    if (streq(name, "quantity"))
        return quantity_of(json_string_value(argument));
    return streq(name, "semver") ? cel_version(json_string_value(argument)) : NULL;
}

static json_t *parse_primary(struct parser *parser)
{
    if (take(parser, "\"") || take(parser, "'"))
        return parse_string(parser, parser->at[-1]);
    if (take(parser, "["))
        return parse_list(parser);
    if (take(parser, "cel.bind("))
        return parse_binding(parser);
    if (take(parser, "(")) {
        json_t *value = parse_or(parser);

        expect(parser, ")");
        return value;
    }

    CLEANUP_FREE char *word = take_word(parser);
    uint64_t number;

    if (take(parser, "("))
        return parse_function(parser, word);
    if (streq(word, "true") || streq(word, "false"))
        return json_boolean(streq(word, "true"));
    if (parse_unsigned(word, INT64_MAX, &number))
        return json_integer((json_int_t)number);
    return json_incref(json_object_get(parser->variables, word));
}

/* CEL uses RE2. Without escapes, flags and counted repeats, POSIX reads a pattern in the same way. */
static json_t *matches(const char *text, const char *pattern)
{
    regex_t compiled;
    unsigned repeats = 0;

    for (const char *at = pattern; *at; at++)
        repeats += *at == '+' || *at == '*' || *at == '?';
    if (strlen(pattern) > PATTERN_LENGTH_MAX || repeats > REPEATS_MAX || strpbrk(pattern, "\\{") ||
        strstr(pattern, "(?") || strstr(pattern, "++") || strstr(pattern, "+?") ||
        regcomp(&compiled, pattern, REG_EXTENDED | REG_NOSUB) != 0)
        return NULL;

    bool found = regexec(&compiled, text, 0, NULL, 0) == 0;

    regfree(&compiled);
    return json_boolean(found);
}

static json_t *text_method(const char *name, const char *text, const char *argument)
{
    if (streq(name, "lowerAscii") || streq(name, "upperAscii")) {
        CLEANUP_FREE char *copy = xstrdup(text);

        for (char *at = copy; *at; at++)
            *at = (char)(*name == 'l' ? tolower((unsigned char)*at) : toupper((unsigned char)*at));
        return json_string(copy);
    }
    if (!argument)
        return NULL;
    if (streq(name, "startsWith"))
        return json_boolean(after_prefix(text, argument));
    if (streq(name, "endsWith"))
        return json_boolean(has_suffix(text, argument));
    if (streq(name, "contains"))
        return json_boolean(strstr(text, argument));
    return streq(name, "matches") ? matches(text, argument) : NULL;
}

static json_t *parse_method(struct parser *parser, const json_t *subject, const char *name)
{
    json_auto_t *argument = NULL;

    if (!take(parser, ")")) {
        argument = parse_or(parser);
        expect(parser, ")");
    }
    if (json_is_string(subject))
        return text_method(name, json_string_value(subject), json_string_value(argument));
    if (!json_is_real(subject) || !json_is_real(argument))
        return NULL;

    int order = COMPARE(json_real_value(subject), json_real_value(argument));

    if (streq(name, "compareTo"))
        return json_integer(order);
    if (streq(name, "isGreaterThan"))
        return json_boolean(order > 0);
    return streq(name, "isLessThan") ? json_boolean(order < 0) : NULL;
}

static json_t *parse_postfix(struct parser *parser)
{
    json_t *value = parse_primary(parser);

    while (take(parser, ".") || take(parser, "[")) {
        json_auto_t *subject = value;

        if (parser->at[-1] == '[') {
            json_auto_t *key = parse_or(parser);

            expect(parser, "]");
            value = json_incref(json_object_get(subject, json_string_value(key)));
        } else {
            CLEANUP_FREE char *name = take_word(parser);

            value = take(parser, "(") ? parse_method(parser, subject, name)
                                      : json_incref(json_object_get(subject, name));
        }
    }
    return value;
}

static json_t *parse_not(struct parser *parser)
{
    unsigned nots = 0;

    while (take(parser, "!"))
        nots++;
    if (!nots)
        return parse_postfix(parser);

    json_auto_t *value = parse_postfix(parser);

    return json_is_boolean(value) ? json_boolean(json_is_true(value) != nots % 2) : NULL;
}

static bool are_comparable(const json_t *a, const json_t *b)
{
    return (json_is_boolean(a) && json_is_boolean(b)) ||
           ((json_is_string(a) || json_is_number(a)) && b && json_typeof(a) == json_typeof(b));
}

static json_t *is_member(const json_t *value, json_t *collection)
{
    const json_t *member = json_object_get(collection, json_string_value(value));

    if (json_is_object(collection))
        return member ? json_boolean(!json_is_null(member)) : NULL;
    JSON_FOREACH(item, collection)
        if (!are_comparable(value, item) || json_equal(value, item))
            return are_comparable(value, item) ? json_true() : NULL;
    return json_is_array(collection) && are_comparable(value, value) ? json_false() : NULL;
}

static json_t *parse_relation(struct parser *parser)
{
    static const struct {
        const char *token;
        bool if_less, if_equal, if_greater;
    } relations[] = {
        {"==", false, true, false}, {"!=", true, false, true}, {"<=", true, true, false},
        {">=", false, true, true},  {"<", true, false, false}, {">", false, false, true},
    };
    json_auto_t *left = parse_not(parser), *right = NULL;

    if (take(parser, "in")) {
        right = parse_not(parser);
        return is_member(left, right);
    }
    for (size_t i = 0; i < COUNT_OF(relations); i++) {
        if (!take(parser, relations[i].token))
            continue;
        right = parse_not(parser);
        if (!are_comparable(left, right))
            return NULL;

        int order = json_is_string(left)    ? strcmp(json_string_value(left), json_string_value(right))
                    : json_is_boolean(left) ? COMPARE(json_is_true(left), json_is_true(right))
                                            : COMPARE(json_number_value(left), json_number_value(right));

        return json_boolean(order < 0 ? relations[i].if_less
                            : order   ? relations[i].if_greater
                                      : relations[i].if_equal);
    }
    return TAKE(left);
}

/* As in CEL, an operand that decides the result outweighs one that is unknown. */
static json_t *parse_chain(struct parser *parser, const char *token,
                           json_t *(*operand)(struct parser *parser), const json_t *deciding)
{
    json_t *value = operand(parser);

    while (take(parser, token)) {
        json_auto_t *left = value, *right = operand(parser);

        if (left == deciding || right == deciding)
            value = json_boolean(json_is_true(deciding));
        else
            value = json_is_boolean(left) && json_is_boolean(right) ? json_incref(left) : NULL;
    }
    return value;
}

static json_t *parse_and(struct parser *parser)
{
    return parse_chain(parser, "&&", parse_relation, json_false());
}

static json_t *parse_or(struct parser *parser)
{
    parser->failed |= ++parser->depth > DEPTH_MAX;

    json_t *value = parser->failed ? NULL : parse_chain(parser, "||", parse_and, json_true());

    parser->depth--;
    return value;
}

enum cel_result cel_evaluate(const char *expression, json_t *variables)
{
    struct parser parser = {.at = expression, .variables = variables};
    json_auto_t *value = parse_or(&parser);

    take(&parser, "");
    if (parser.failed || *parser.at || !json_is_boolean(value))
        return CEL_UNKNOWN;
    return json_is_true(value) ? CEL_TRUE : CEL_FALSE;
}
