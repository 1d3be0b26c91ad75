#include "core/card/product_glob.h"
#include "support/test.h"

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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(globs_match_models_as_documented),
        cmocka_unit_test(every_other_character_stands_for_itself),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
