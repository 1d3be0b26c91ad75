#include "core/cluster/label_selector.h"

static bool contains(json_t *array, const json_t *wanted)
{
    JSON_FOREACH(item, array)
        if (json_equal(item, wanted))
            return true;
    return false;
}

static bool takes_values(const char *operator)
{
    return streq(operator, "In") || streq(operator, "NotIn");
}

static bool excludes(const char *operator)
{
    return streq(operator, "NotIn") || streq(operator, "DoesNotExist");
}

/* Helm's --set turns "true" into a boolean and "1" into a number. Gives NULL for any other type. */
static json_t *as_label_value(json_t *value)
{
    if (json_is_boolean(value))
        return json_string(json_is_true(value) ? "true" : "false");
    if (json_is_integer(value))
        return json_sprintf("%" JSON_INTEGER_FORMAT, json_integer_value(value));
    return json_is_string(value) ? json_incref(value) : NULL;
}

static int read_labels(json_t *labels, json_t *selector, struct error *err)
{
    const char *key;
    json_t *value;

    json_object_foreach(labels, key, value)
        if (json_object_set_new(json_ensure(selector, "matchLabels", json_object()), key,
                                as_label_value(value)) < 0)
            return error_set(err, "the value of \"%s\" in matchLabels must be text", key);
    return 0;
}

static int read_expression(const json_t *given, json_t *selector, struct error *err)
{
    const char *key = json_string_at(given, "key"), *operator= json_string_at(given, "operator");
    json_auto_t *values = json_array();

    if (!key || !(takes_values(operator) || excludes(operator) || streq(operator, "Exists")))
        return error_set(err,
                         "each of matchExpressions needs a key, and In, NotIn, Exists or DoesNotExist as its "
                         "operator");
    JSON_FOREACH(value, json_at(given, "values"))
        if (json_array_append_new(values, as_label_value(value)) < 0)
            return error_set(err, "the values of \"%s\" must be text", key);
    if (takes_values(operator) != (json_array_size(values) > 0))
        return error_set(err, "%s takes %s values", operator, takes_values(operator) ? "a list of" : "no");
    json_array_append_new(json_ensure(selector, "matchExpressions", json_array()),
                          json_build("{s:s,s:s,s:O*}", "key", key, "operator", operator, "values",
                                     takes_values(operator) ? values : NULL));
    return 0;
}

int label_selector_parse(const char *text, json_t **out, struct error *err)
{
    json_auto_t *given = NULL, *selector = json_object();

    if (json_parse(text, strlen(text), &given, err) < 0)
        return -1;

    json_t *labels = json_at(given, "matchLabels"), *expressions = json_at(given, "matchExpressions");
    size_t known = (size_t)json_is_object(labels) + json_is_array(expressions);

    if (!json_is_object(given) || json_object_size(given) != known)
        return error_set(err, "a selector has only the map matchLabels and the list matchExpressions");
    if (read_labels(labels, selector, err) < 0)
        return -1;
    JSON_FOREACH(expression, expressions)
        if (read_expression(expression, selector, err) < 0)
            return -1;
    *out = json_object_size(selector) ? json_incref(selector) : NULL;
    return 0;
}

bool label_selector_matches(const json_t *selector, const json_t *labels)
{
    const char *key;
    json_t *value;

    json_object_foreach(json_at(selector, "matchLabels"), key, value)
        if (!json_equal(value, json_object_get(labels, key)))
            return false;
    JSON_FOREACH(expression, json_at(selector, "matchExpressions")) {
        const char *operator= json_string_at(expression, "operator");
        const json_t *label = json_object_get(labels, json_string_at(expression, "key"));
        bool found = takes_values(operator) ? contains(json_at(expression, "values"), label) : label != NULL;

        if (found == excludes(operator))
            return false;
    }
    return true;
}

json_t *label_selector_merge(const json_t *wanted, const json_t *applied, const json_t *live)
{
    json_t *own = json_at(wanted, "matchExpressions");
    json_auto_t *terms = json_array();

    /* The terms stay in the order that they have, so that an edit by others needs no write at all. */
    JSON_FOREACH(term, json_at(live, "matchExpressions"))
        if (contains(own, term) || (excludes(json_string_at(term, "operator")) &&
                                    !contains(json_at(applied, "matchExpressions"), term)))
            json_array_append(terms, term);
    JSON_FOREACH(term, own)
        if (!contains(terms, term))
            json_array_append(terms, term);
    return json_build("{s:O*,s:O*}", "matchLabels", json_at(wanted, "matchLabels"), "matchExpressions",
                      json_array_size(terms) ? terms : NULL);
}
