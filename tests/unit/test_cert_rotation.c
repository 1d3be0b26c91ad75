#include "base/base64.h"
#include "controller/webhook/cert_rotation.h"
#include "controller/webhook/certificate.h"
#include "support/test.h"

#define HOST "gpucarve-controller.gpucarve.svc"
#define LIFETIME_S 9000

static struct cert_set rotated(const struct cert_set *certs, const char *host, int64_t lifetime_s)
{
    struct cert_set next = {0};
    ERROR(err);

    assert_ok(cert_set_rotate(certs, host, lifetime_s, &next, &err), &err);
    return next;
}

static bool trusts(const struct cert_set *trusting, const struct cert_set *serving)
{
    CLEANUP_FREE char *encoded = cert_set_bundle(trusting);
    CLEANUP_FREE char *bundle = base64_decode(encoded);

    assert_null(strstr(bundle, "PRIVATE"));
    return strstr(bundle, certificate_authority(serving->pem[GENERATION_CURRENT]));
}

TEST(replicas_that_are_one_rotation_apart_trust_each_other)
{
    CLEANUP(cert_set_clear) struct cert_set first = rotated(&(struct cert_set){0}, HOST, LIFETIME_S);
    CLEANUP(cert_set_clear) struct cert_set second = rotated(&first, HOST, LIFETIME_S);
    CLEANUP(cert_set_clear) struct cert_set third = rotated(&second, HOST, LIFETIME_S);

    assert_true(trusts(&first, &second) && trusts(&second, &first));
    assert_false(trusts(&third, &first));
}

TEST(it_is_due_after_a_third_of_the_lifetime_or_before_the_current_one_expires)
{
    CLEANUP(cert_set_clear) struct cert_set first = rotated(&(struct cert_set){0}, HOST, LIFETIME_S);
    CLEANUP(cert_set_clear) struct cert_set longer = rotated(&first, HOST, 100L * LIFETIME_S);

    assert_in_range((time_t)cert_set_due(&first) - time(NULL), 2990, 3000);
    assert_in_range((time_t)cert_set_due(&longer) - time(NULL), 7490, 7500);
}

TEST(a_secret_is_read_only_if_it_is_valid_and_for_this_host)
{
    static const char *const hosts[] = {HOST, "192.0.2.1", "2001:db8::1"};

    for (size_t i = 0; i < COUNT_OF(hosts); i++) {
        CLEANUP(cert_set_clear) struct cert_set made = rotated(&(struct cert_set){0}, hosts[i], LIFETIME_S);
        json_auto_t *data = cert_set_data(&made);
        CLEANUP(cert_set_clear) struct cert_set read = cert_set_read(data, hosts[i]);

        assert_string_equal(read.pem[GENERATION_NEXT], made.pem[GENERATION_NEXT]);
        assert_null(cert_set_read(data, "other.example.com").pem[GENERATION_CURRENT]);

        made.pem[GENERATION_NEXT][strlen(made.pem[GENERATION_NEXT]) - 100] = '\0';
        json_auto_t *truncated = cert_set_data(&made);
        assert_null(cert_set_read(truncated, hosts[i]).pem[GENERATION_CURRENT]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(replicas_that_are_one_rotation_apart_trust_each_other),
        cmocka_unit_test(it_is_due_after_a_third_of_the_lifetime_or_before_the_current_one_expires),
        cmocka_unit_test(a_secret_is_read_only_if_it_is_valid_and_for_this_host),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
