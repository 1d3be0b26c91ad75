#include "kube/client.h"
#include "kube/config_load.h"
#include "support/scratch.h"

#define CONTEXT "current-context: c\ncontexts: [{name: c, context: {cluster: k, user: u}}]\n"
#define CLUSTER(settings) "clusters: [{name: k, cluster: {server: 'https://127.0.0.1:1', " settings "}}]\n"
#define USER(settings) "users: [{name: u, user: {" settings "}}]\n"

TEST(the_first_file_to_name_a_thing_decides_it_and_paths_are_relative_to_their_file)
{
    CLEANUP(kube_config_clear) struct kube_config config = {0};
    ERROR(err);

    write_file("a/config", CONTEXT USER("tokenFile: token"));
    write_file("a/token", "first");
    write_file("b/config",
               "current-context: other\n" CLUSTER("certificate-authority-data: UEVN") USER("token: second"));
    setenv("KUBECONFIG", "missing:a/config:b/config", true);
    assert_ok(kube_config_load(NULL, NULL, &config, &err), &err);
    assert_string_equal(config.server, "https://127.0.0.1:1");
    assert_string_equal(config.authority.text, "PEM");
    assert_string_equal(config.token.text, "first");
    assert_string_equal(config.namespace, "default");
}

TEST(a_token_that_is_being_replaced_keeps_its_last_value)
{
    CLEANUP(kube_config_clear) struct kube_config config = {.token.file = xstrdup("token")};
    static const char *const steps[][2] = {{"old", "old"}, {"", "old"}, {"new", "new"}};
    ERROR(err);

    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        write_file("token", steps[i][0]);
        source_refresh(&config.token, &err);
        assert_string_equal(config.token.text, steps[i][1]);
    }
}

TEST(a_kubeconfig_that_cannot_be_honoured_is_refused_before_any_call)
{
    static const char *const cases[][2] = {
        {"", "there is no current context"},
        {"[a]", "config:1: this is not a kubeconfig"},
        {CONTEXT USER(""), "there is no cluster \"k\""},
        {CONTEXT CLUSTER("proxy-url: p") USER(""), "has \"proxy-url\", which is not supported"},
        {CONTEXT CLUSTER("") USER("as: admin"), "does not impersonate"},
        {CONTEXT CLUSTER("") USER("tokenFile: none"), "cannot open ./none"},
        {CONTEXT CLUSTER("") USER("exec: {command: c}"), "exec needs a command and an apiVersion"},
        {CONTEXT CLUSTER("certificate-authority-data: '*'") USER(""), "is not base64"},
        {CONTEXT CLUSTER("certificate-authority-data: UEVN") USER(""), "holds no PEM certificate"},
        {CONTEXT CLUSTER("") USER("client-certificate-data: UEVN"), "not a usable PEM certificate"},
        {CONTEXT "clusters: [{name: k, cluster: {server: 'http://127.0.0.1:1'}}]\n" USER(""),
         "is not an https URL"},
    };
    CLEANUP(loop_freep) struct event_base *loop = loop_new();

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct kube *kube;
        ERROR(err);

        write_file("config", cases[i][0]);
        assert_int_equal(kube_new(loop, "config", NULL, &kube, &err), -1);
        assert_contains(err.message, cases[i][1]);
    }
}

TEST(a_name_cannot_address_another_object_or_add_to_a_request)
{
    static const char *const no_names[] = {"", ".", ".."};
    CLEANUP_FREE char *escaped = kube_path("/pods/%s?a=%s", "../x?y #\r\n", "1&limit=2");
    ERROR(err);

    assert_string_equal(escaped, "/pods/..%2Fx%3Fy%20%23%0D%0A?a=1%26limit%3D2");
    assert_ok(path_check(escaped, &err), &err);
    assert_int_equal(path_take_number(escaped, "limit", 7), 7);
    for (size_t i = 0; i < COUNT_OF(no_names); i++) {
        CLEANUP_FREE char *last = kube_path("/pods/%s", no_names[i]),
                          *inner = kube_path("/namespaces/%s/pods", no_names[i]);

        assert_true(path_check(last, &err) < 0 && path_check(inner, &err) < 0 && err.code == 400);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(the_first_file_to_name_a_thing_decides_it_and_paths_are_relative_to_their_file),
        scratch_test(a_token_that_is_being_replaced_keeps_its_last_value),
        scratch_test(a_kubeconfig_that_cannot_be_honoured_is_refused_before_any_call),
        scratch_test(a_name_cannot_address_another_object_or_add_to_a_request),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
