#include "core/card/product_glob.h"
#include "support/test.h"

#include <regex.h>

TEST(globs_match_models_as_documented)
{
    static const struct {
        const char *globs, *product;
        bool matches;
    } cases[] = {
        {"*A100*", "NVIDIA A100-SXM4-80GB", true},
        {"*A100*", "NVIDIA RTX A1000", true},
        {"a100", "NVIDIA A100-SXM4-80GB", true},
        {"A100", "NVIDIA RTX A1000", false},
        {"A10", "NVIDIA A100-SXM4-80GB", false},
        {"A100*", "NVIDIA A100-SXM4-80GB", false},
        {"T4", "Tesla T4", true},
        {"L4", "NVIDIA L40S", false},
        {"L4, L40S", "NVIDIA L40S", true},
        {"RTX 30?0", "NVIDIA GeForce RTX 3090", true},
        {"NVIDIA-GeForce-RTX-3090", "NVIDIA GeForce RTX 3090", true},
        {"***", "Tesla T4", true},
        {" , ", "Tesla T4", false},
        {"*", NULL, false},
        {"!*T4*", "Tesla T4", false},
        {"!*T4*", "NVIDIA L4", true},
        {"! T4, !L4", "Tesla T4", false},
        {"A100, !*PCIE*", "NVIDIA A100-SXM4-80GB", true},
        {"A100, !*PCIE*", "NVIDIA A100-PCIE-40GB", false},
        {"A100, !*PCIE*", "NVIDIA L4", false},
        {"!", "Tesla T4", false},
        {"!T4", NULL, false},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (product_matches(cases[i].globs, cases[i].product) != cases[i].matches)
            fail_msg("\"%s\" on \"%s\"", cases[i].globs, cases[i].product);
}

TEST(every_other_character_stands_for_itself)
{
    for (int c = '!'; c <= '~'; c++) {
        char glob[] = {'x', (char)c, 'y', '\0'};

        if (c == '*' || c == '?' || c == ',')
            continue;
        assert_true(product_matches(glob, glob));
        assert_false(product_matches(glob, "x\ty"));
        assert_false(product_matches(glob, "xy"));
    }
}

static void fill(char *text, size_t size, const char *alphabet, uint64_t *seed)
{
    size_t length = 1 + random_below(seed, (unsigned)size - 1);

    for (size_t i = 0; i < length; i++)
        text[i] = alphabet[random_below(seed, (unsigned)strlen(alphabet))];
    text[length] = '\0';
}

static bool pattern_matches(const char *pattern, const char *product)
{
    regex_t compiled;

    assert_int_equal(regcomp(&compiled, pattern, REG_EXTENDED | REG_ICASE | REG_NOSUB), 0);

    bool matches = regexec(&compiled, product, 0, NULL, 0) == 0;

    regfree(&compiled);
    return matches;
}

/* The scheduler evaluates the pattern, and gpucarve the glob. */
TEST(the_pattern_for_cel_matches_what_the_glob_matches)
{
    unsigned matched = 0;
    uint64_t seed = 1;

    for (int round = 0; round < 3000; round++) {
        char glob[6], product[8];

        fill(glob, sizeof glob, "aA1 -*?,!", &seed);
        fill(product, sizeof product, "aA1 -", &seed);

        CLEANUP_FREE char *pattern = product_pattern(glob), *excluded = product_exclusion_pattern(glob);
        bool expected = (pattern ? pattern_matches(pattern, product) : excluded != NULL) &&
                        !(excluded && pattern_matches(excluded, product));

        if (product_matches(glob, product) != expected)
            fail_msg("\"%s\" on \"%s\"", glob, product);
        matched += expected;
    }
    assert_in_range(matched, 300, 2700);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(globs_match_models_as_documented),
        cmocka_unit_test(every_other_character_stands_for_itself),
        cmocka_unit_test(the_pattern_for_cel_matches_what_the_glob_matches),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
