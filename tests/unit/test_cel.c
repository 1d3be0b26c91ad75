#include "core/dra/cel.h"
#include "support/quoted.h"
#include "support/test.h"

static json_t *variables(void)
{
    json_t *all = quoted(
        "{'a': {'profile': '1g.10gb', 'name': 'NVIDIA H100', 'index': 2, 'closed': null, 'memory': 1024.0}}");

    json_object_set_new(json_at(all, "a"), "driver", cel_version("580.65.06"));
    return all;
}

static void check(enum cel_result expected, const char *const *expressions, size_t count)
{
    json_auto_t *known = variables();

    for (size_t i = 0; i < count; i++)
        if (cel_evaluate(expressions[i], known) != expected)
            fail_msg("%s is not %d", expressions[i], expected);
}

TEST(common_selectors_have_their_values)
{
    static const char *const truths[] = {
        "a.profile == '1g.10gb'",
        "a[\"index\"] >= 2 && a.index < 3 && a.index != 1\n",
        "a.name.lowerAscii().matches('^.*h1[0-9]+.*$')",
        "a.name.startsWith('NV') && a.name.endsWith('00') && a.name.contains('A H')",
        "a.memory.compareTo(quantity('1Ki')) == 0 && a.memory.isGreaterThan(quantity('1k'))",
        "a.driver.isLessThan(semver('580.100.0')) && a.driver.isGreaterThan(semver('95.0.0'))",
        "cel.bind(b, a, b.index in [1, 2])",
        "!has(a.closed) && has(a.index) && 'index' in a",
        "a.unknown == 1 || (true)",
    };
    static const char *const falsehoods[] = {
        "a.profile in ['2g.20gb']",
        "!(a.index == 2)",
        "!true || !!false",
        "a.unknown == 1 && a.index > 2",
    };

    check(CEL_TRUE, truths, COUNT_OF(truths));
    check(CEL_FALSE, falsehoods, COUNT_OF(falsehoods));
}

TEST(what_it_does_not_know_is_never_true_or_false)
{
    static const char *const unknown[] = {
        "",
        "a.unknown != 1",
        "has(a.unknown)",
        "a.closed == 'x'",
        "!(a.closed == 'x')",
        "a.index == '2'",
        "a.index + 1 == 3",
        "a.index == 2 ? false : true",
        "true || false ? false : true",
        "a.name.matches('\\\\d')",
        "a.name.matches('(?i)h100')",
        "a.name == 'a\\'b'",
        "a.?index.orValue(0) == 2",
        "a.index == 2.5",
        "[1, 2",
        "a.name.size() > 1",
        "a.name.matches('(((((((N+)+)+)+)+)+)+)')",
        "cel.bind(a, a.unknown, a.index == 2)",
        "a.index in [a.unknown]",
        "a.index",
        "((((((((((((((((((((((((((((((((((((true))))))))))))))))))))))))))))))))))))",
    };

    check(CEL_UNKNOWN, unknown, COUNT_OF(unknown));
}

TEST(any_text_is_safe)
{
    static const char *const parts[] = {"a",    ".",         "index",    "(",  ")",  "[",    "]", "'",
                                        "\"",   "!",         "&&",       "||", "==", " in ", ",", "1",
                                        "has(", "cel.bind(", "matches(", "\\", " ",  "true"};
    json_auto_t *known = variables();
    unsigned decided = 0;

    for (uint64_t number = 0, seed = 1; number < 50000; number++) {
        CLEANUP(text_clear) struct text expression = {0};

        for (unsigned length = 1 + random_below(&seed, 9); length > 0; length--)
            text_add(&expression, "%s", parts[random_below(&seed, COUNT_OF(parts))]);
        decided += cel_evaluate(expression.data, known) != CEL_UNKNOWN;
    }
    assert_in_range(decided, 1, 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(common_selectors_have_their_values),
        cmocka_unit_test(what_it_does_not_know_is_never_true_or_false),
        cmocka_unit_test(any_text_is_safe),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
