#include "support/test.h"

#include "kube/version.h"

static unsigned minor_of(const char *text)
{
    json_auto_t *version = json_loads(text, 0, NULL);

    return kube_minor_version(version);
}

TEST(the_emulated_version_outranks_that_of_the_binary)
{
    assert_int_equal(minor_of("{\"minor\": \"36\", \"emulationMinor\": \"35\"}"), 35);
    assert_int_equal(minor_of("{\"minor\": \"36\", \"emulationMinor\": \"\"}"), 36);
    assert_int_equal(minor_of("{\"minor\": \"34+\"}"), 34);
    assert_int_equal(minor_of("{}"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_emulated_version_outranks_that_of_the_binary)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
