/* The search of core/fit. tests/e2e/test_fit.py compares it with the real scheduler. */
#include "core/admission/claim_template.h"
#include "core/fit/find.h"
#include "support/offering.h"
#include "support/quoted.h"
#include "support/test.h"

#define SMALL "'nvidia.com/mig-1g.10gb': "

struct test_pod {
    struct pod_request request;
    struct fit_pod fit;
};

/* `containers` has the limits of each container, with semicolons between them. */
static void test_pod_make(struct test_pod *pod, const char *containers)
{
    CLEANUP(strings_clear) strings limits = strings_split(containers, ";");
    json_auto_t *json = quoted("{'version': 1, 'containers': []}");
    ERROR(err);

    for (size_t i = 0; i < limits.count; i++)
        json_array_append_new(
            json_at(json, "containers"),
            quoted("{'name': 'c%zu', 'claim': 'c%zu', 'limits': {%s}}", i, i, limits.items[i]));

    CLEANUP_FREE char *text = json_print(json);

    assert_ok(pod_request_parse(text, &pod->request, &err), &err);
    pod->fit = fit_pod_make(&pod->request, false);
}

static void test_pod_clear(struct test_pod *pod)
{
    fit_pod_clear(&pod->fit);
    pod_request_clear(&pod->request);
}

static enum fit_result find(const struct offering *offering, const char *containers)
{
    CLEANUP(fit_node_clear) struct fit_node node = catalog_fit_node(&offering->catalog);
    CLEANUP(test_pod_clear) struct test_pod pod = {0};

    test_pod_make(&pod, containers);
    return fit_find(&node, &pod.fit, (struct fit_options){0}, NULL);
}

TEST(a_refusal_has_its_reason)
{
    CLEANUP(offering_clear) struct offering offering = offering_of("h100-80gb:2", "", true);

    assert_int_equal(find(&offering, "'nvidia.com/gpu.shared': '1'"), FIT_NO_SUCH_CARD);
    assert_int_equal(find(&offering, "'nvidia.com/gpu_memory': '81Gi'"), FIT_TOO_LARGE);
    assert_int_equal(find(&offering, "'nvidia.com/gpu': '3'"), FIT_TOO_LARGE);
    offering_find(&offering, "gpu-0-mig-1g10gb-19-0")->held = true;
    offering_find(&offering, "gpu-1-mig-1g10gb-19-0")->held = true;
    assert_int_equal(find(&offering, "'nvidia.com/gpu-40gb': '2'"), FIT_FITS);
    assert_int_equal(find(&offering, "'nvidia.com/gpu': '1'"), FIT_FRAGMENTED);
    assert_int_equal(find(&offering, "'nvidia.com/gpu': '2'"), FIT_BUSY);
    offering_find(&offering, "gpu-0")->closed = "drained";
    assert_int_equal(find(&offering, "'nvidia.com/gpu': '2'"), FIT_CLOSED);
}

TEST(the_search_goes_back_on_an_earlier_choice)
{
    CLEANUP(offering_clear) struct offering offering = offering_of("h100-80gb:1,l40s:1", "", true);

    assert_int_equal(find(&offering, "'nvidia.com/gpu': '1';" SMALL "'7'"), FIT_FITS);
}

TEST(pods_that_almost_fit_are_refused_within_the_step_limit)
{
    CLEANUP(offering_clear) struct offering slices = offering_of("h100-80gb:8", "", true);
    CLEANUP(offering_clear)
    struct offering shares = offering_of("l40s:2", "cards: [{timeSlicing: {replicas: 16}}]", true);
    CLEANUP(text_clear) struct text many = {0};

    assert_int_equal(find(&slices, SMALL "'28';" SMALL "'28'"), FIT_FITS);
    assert_int_equal(find(&slices, SMALL "'28';" SMALL "'29'"), FIT_TOO_LARGE);
    assert_int_equal(find(&slices, "'nvidia.com/gpu': '4';" SMALL "'28'"), FIT_FITS);
    assert_int_equal(find(&slices, "'nvidia.com/gpu': '4';" SMALL "'29'"), FIT_TOO_LARGE);
    for (int i = 0; i < 8; i++)
        text_add(&many, "'nvidia.com/gpu.shared': '4';");
    assert_int_equal(find(&shares, many.data), FIT_FITS);
    text_add(&many, "'nvidia.com/gpu.shared': '1'");
    assert_int_equal(find(&shares, many.data), FIT_TOO_LARGE);
}

TEST(a_search_that_runs_out_of_steps_says_so)
{
    CLEANUP(offering_clear) struct offering offering = offering_of("h100-80gb:8", "", true);
    CLEANUP(fit_node_clear) struct fit_node node = catalog_fit_node(&offering.catalog);
    CLEANUP(test_pod_clear) struct test_pod pod = {0};

    test_pod_make(&pod, SMALL "'28'");
    assert_int_equal(fit_find(&node, &pod.fit, (struct fit_options){.step_limit = 10}, NULL), FIT_GAVE_UP);
}

TEST(holding_and_releasing_on_a_copy_leaves_the_node_as_it_was)
{
    CLEANUP(offering_clear) struct offering offering = offering_of("h100-80gb:2", "", true);
    CLEANUP(fit_node_clear)
    struct fit_node node = catalog_fit_node(&offering.catalog), copy = fit_node_copy(&node);
    CLEANUP(test_pod_clear) struct test_pod pod = {0};
    const struct fit_options as_is = {0};
    const struct fit_holder holder = {0};
    fit_placements placements = {0};
    unsigned per_request[2] = {0};

    test_pod_make(&pod, "'nvidia.com/gpu-40gb': '2'; 'nvidia.com/gpu-40gb': '2'");
    assert_int_equal(fit_find(&copy, &pod.fit, as_is, &placements), FIT_FITS);
    VEC_FOREACH(placement, &placements)
        per_request[placement->request] |= 1U << placement->card;
    assert_int_equal(placements.count, 4);
    assert_int_equal(per_request[0] & per_request[1], 3); /* each request is on both cards */

    fit_hold(&copy, &placements, &holder);
    assert_int_equal(fit_find(&copy, &pod.fit, as_is, NULL), FIT_BUSY);
    assert_int_equal(fit_find(&node, &pod.fit, as_is, NULL), FIT_FITS);
    fit_release(&copy, &holder);
    assert_int_equal(fit_find(&copy, &pod.fit, as_is, NULL), FIT_FITS);
    VEC_FREE(&placements);
}

/* Pods name their templates by a hash of the spec, so these must stay as they were released. */
TEST(filters_are_printed_as_the_claims_that_were_released)
{
    static const struct {
        const char *limits, *with_workarounds, *flat;
    } cases[] = {
        {"'nvidia.com/gpu':'1'", "gpucarve-c7e0f3cc29d2c6e8e7d0", "gpucarve-c7e0f3cc29d2c6e8e7d0"},
        {"'nvidia.com/gpu':'2'", "gpucarve-ee2353f4066c7232ca2f", "gpucarve-13b250014e189829905b"},
        {"'nvidia.com/gpu_memory':'10Gi'", "gpucarve-c05273d2532c2b697a09", "gpucarve-902c824dc2764b2c240a"},
        {"'nvidia.com/gpu-40gb':'8'", "gpucarve-8a67921abf5f38e88ff3", "gpucarve-8a67921abf5f38e88ff3"},
        {"'nvidia.com/gpu.shared':'2','nvidia.com/mig-1g.10gb':'1'", "gpucarve-d01d58dc5ecf15bcde3e",
         "gpucarve-2695d402bec2e5cf1d60"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        CLEANUP(test_pod_clear) struct test_pod pod = {0};

        test_pod_make(&pod, cases[i].limits);

        const struct container_entry *entry = pod.request.containers.items;
        json_auto_t *ordered =
            claim_template_make(&pod.request, entry, (struct claim_options){.workarounds = true});
        json_auto_t *flat = claim_template_make(&pod.request, entry, (struct claim_options){.flat = true});

        assert_string_equal(json_string_at(ordered, "metadata.name"), cases[i].with_workarounds);
        assert_string_equal(json_string_at(flat, "metadata.name"), cases[i].flat);
    }
}

/* Tries every combination, with none of the search's short cuts. `alternative` is NULL between requests. */
static bool exhaustive(struct fit_node *node, const struct fit_pod *pod, size_t request,
                       const struct filter_alternative *alternative, unsigned missing, size_t first)
{
    size_t position = 0;

    if (request == pod->requests.count)
        return true;

    const struct offer_filter *filter = &pod->requests.items[request].filter;

    for (unsigned i = 0; !alternative && i < filter->alternative_count; i++)
        if (exhaustive(node, pod, request, &filter->alternatives[i], filter->alternatives[i].count, 0))
            return true;
    if (!missing)
        return alternative && exhaustive(node, pod, request + 1, NULL, 0, 0);
    VEC_FOREACH(card, &node->cards)
        VEC_FOREACH(offer, &card->offers->list) {
            const struct fit_holder holder = {0};

            if (position++ < first || !alternative_matches(alternative, offer) ||
                !filter_matches(filter, card->offers, offer) || !fit_is_free(card, offer))
                continue;
            fit_card_hold(card, offer, &holder);

            bool found = exhaustive(node, pod, request, alternative, missing - 1, position);

            fit_release(node, &holder);
            if (found)
                return true;
        }
    return false;
}

TEST(the_search_agrees_with_trying_every_combination)
{
    static const char *const limits[] = {"'nvidia.com/gpu': '1'",         "'nvidia.com/gpu-10gb': '2'",
                                         "'nvidia.com/gpu-20gb': '2'",    "'nvidia.com/gpu-40gb': '1'",
                                         "'nvidia.com/gpu-5gb': '1'",     "'nvidia.com/gpu-20gb': '1'",
                                         "'nvidia.com/mig-2g.20gb': '3'", "'nvidia.com/mig-1g.10gb': '2'",
                                         "'nvidia.com/gpu.shared': '2'",  "'nvidia.com/gpu.shared': '1'"};
    CLEANUP(offering_clear)
    struct offering offering =
        offering_of("h100-80gb:2,l40s:1,t4:1", "cards: [{match: {index: [3]}, mps: {replicas: 4}}]", true);
    unsigned fitted = 0, rounds = 2000;

    for (uint64_t round = 0, seed = 1; round < rounds; round++) {
        CLEANUP(fit_node_clear) struct fit_node node = catalog_fit_node(&offering.catalog);
        CLEANUP(text_clear) struct text containers = {0};
        CLEANUP(test_pod_clear) struct test_pod pod = {0};

        VEC_FOREACH(card, &node.cards)
            for (unsigned tries = random_below(&seed, 4); tries > 0; tries--) {
                const struct offer *offer =
                    &card->offers->list.items[random_below(&seed, (unsigned)card->offers->list.count)];

                if (fit_is_free(card, offer))
                    fit_card_hold(card, offer, NULL);
            }
        for (unsigned count = 1 + random_below(&seed, 4); count > 0; count--)
            text_add(&containers, "%s;", limits[random_below(&seed, COUNT_OF(limits))]);
        test_pod_make(&pod, containers.data);

        bool expected = exhaustive(&node, &pod.fit, 0, NULL, 0, 0);

        assert_int_equal(fit_search(&node, &pod.fit, (struct fit_options){0}, NULL),
                         expected ? SEARCH_FOUND : SEARCH_NONE);
        fitted += expected;
    }
    assert_in_range(fitted, rounds / 5, rounds * 4 / 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_refusal_has_its_reason),
        cmocka_unit_test(the_search_goes_back_on_an_earlier_choice),
        cmocka_unit_test(pods_that_almost_fit_are_refused_within_the_step_limit),
        cmocka_unit_test(a_search_that_runs_out_of_steps_says_so),
        cmocka_unit_test(holding_and_releasing_on_a_copy_leaves_the_node_as_it_was),
        cmocka_unit_test(filters_are_printed_as_the_claims_that_were_released),
        cmocka_unit_test(the_search_agrees_with_trying_every_combination),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
