/* The snapshot that is parsed from ResourceSlices, compared with the offers that they were made from. */
#include "core/admission/claim_template.h"
#include "core/card/models.h"
#include "core/cluster/health.h"
#include "core/cluster/placeholder_count.h"
#include "core/cluster/trimmed_objects.h"
#include "core/cluster/unschedulable.h"
#include "core/dra/resource_slices.h"
#include "core/fit/find.h"
#include "support/offering.h"
#include "support/quoted.h"
#include "support/test.h"
#include "view/card_layout.h"
#include "view/drain_progress.h"
#include "view/status.h"
#include "view/why.h"

#include <sys/param.h>

#define DEFAULT_POLICY "cards: [{allowReset: true}]"

static void publish(json_t *trimmed, const char *node, const struct offering *offering,
                    enum pool_layout layout)
{
    json_auto_t *objects = pool_resource_slices(node, &offering->catalog, layout);

    JSON_FOREACH(object, objects)
        json_array_append_new(trimmed, trim_resource_slice(object));
}

static void hold(json_t *claims, const char *device, const char *pod)
{
    json_auto_t *claim =
        quoted("{'metadata': {'name': '%s', 'namespace': 'n'}, 'status': {'reservedFor': [{'resource': "
               "'pods', 'name': '%s'}], 'allocation': {'devices': {'results': [{'driver': "
               "'gpu.nvidia.com', 'pool': 'node', 'device': '%s'}]}}}}",
               pod, pod, device);

    json_array_append_new(claims, trim_claim(claim));
}

/* One node, on which each offer that is `held` belongs to a pod of its name. */
static struct snapshot snapshot_of(const struct offering *offering, enum pool_layout layout)
{
    struct snapshot_objects objects = {.resource_slices = json_array(), .claims = json_array()};

    publish(objects.resource_slices, "node", offering, layout);
    VEC_FOREACH(offers, &offering->cards)
        VEC_FOREACH(offer, &offers->list)
            if (offer->held)
                hold(objects.claims, offer->name, offer->name);
    return snapshot_make(objects);
}

static void hold_some(struct offering *offering, uint64_t *seed)
{
    VEC_FOREACH(offers, &offering->cards) {
        VEC_FOREACH(offer, &offers->list)
            offer->held = false;
        for (unsigned tries = random_below(seed, 8); tries > 0; tries--) {
            struct offer *offer = &offers->list.items[random_below(seed, (unsigned)offers->list.count)];

            offer->held |= is_free(offers, offer);
        }
    }
}

static struct pod_request pod_request_of(const char *limits)
{
    json_auto_t *json = quoted(
        "{'version': 1, 'containers': [{'name': 'c', 'claim': 'gpucarve-0', 'limits': {%s}}]}", limits);
    CLEANUP_FREE char *text = json_print(json);
    struct pod_request pod_request = {0};
    ERROR(err);

    assert_ok(pod_request_parse(text, &pod_request, &err), &err);
    return pod_request;
}

static void check_card(const struct fit_card *card, const struct listing *listing)
{
    CLEANUP(card_layout_clear) struct card_layout layout = card_layout_of(card);
    CLEANUP(fit_card_clear) struct fit_card on_node = fit_card_of(listing->offers);
    struct fit_free expected = fit_free(&on_node);
    uint64_t taken_ppm = 0;

    assert_int_equal(card->offers->list.count, listing->offers->list.count);
    assert_int_equal(layout.free.granted_mib, expected.granted_mib);
    assert_int_equal(layout.free.usable_mib, expected.usable_mib);
    assert_int_equal(layout.free.rated_mib, expected.rated_mib);
    assert_int_equal(layout.free.largest_usable_mib, expected.largest_usable_mib);
    assert_int_equal(layout.free.largest_request_mib, expected.largest_request_mib);

    VEC_FOREACH(segment, &layout.segments) {
        const struct offer *offer = offers_find(listing->offers, segment->offer->name);
        uint64_t units = offer->profile ? card_full_profile(listing->card)->size : 1;

        assert_int_equal(offer->held, segment->holder != NULL);
        assert_int_equal(segment->at_ppm, (uint64_t)offer->start * WHOLE_PPM / units);
        if (offer->profile && offer->sharing == SHARING_NONE)
            assert_int_equal(segment->part_ppm, (uint64_t)offer->profile->size * WHOLE_PPM / units);
        taken_ppm += segment->part_ppm;
    }
    assert_in_range(taken_ppm, 1, WHOLE_PPM);
}

static void check_random_states(const char *gpus, const char *policy, uint64_t *seed)
{
    CLEANUP(offering_clear) struct offering offering = offering_of(gpus, policy, true);

    for (enum pool_layout layout = POOL_COMBINED; layout <= POOL_SPLIT; layout++) {
        hold_some(&offering, seed);

        CLEANUP(snapshot_clear) struct snapshot snapshot = snapshot_of(&offering, layout);

        assert_int_equal(snapshot_card_count(&snapshot), offering.cards.count);
        for (size_t i = 0; i < offering.cards.count; i++)
            check_card(&snapshot.nodes.items[0].gpus.cards.items[i], &offering.catalog.listings.items[i]);
    }
}

TEST(room_and_placements_are_read_back_as_they_were_offered)
{
    CLEANUP(strings_clear) strings models = models_names();
    uint64_t seed = 1;

    VEC_FOREACH(model, &models) {
        CLEANUP_FREE char *gpus = xasprintf("%s:3", *model);

        if (!strstr(*model, "display"))
            check_random_states(gpus, DEFAULT_POLICY, &seed);
    }
    check_random_states("h100-80gb:3", "cards: [{mig: {3g.40gb: 1, 1g.10gb: 3}}]", &seed);
    check_random_states("h100-80gb:3", "cards: [{mig: {1g.10gb: 7}, timeSlicing: {replicas: 2}}]", &seed);
    check_random_states("h100-80gb:3", "cards: [{mig: {3g.40gb: 2}, mps: {replicas: 4}}]", &seed);
    check_random_states("a30:3", "cards: [{allowReset: true, mig: {2g.12gb: 2}}]", &seed);
    check_random_states("l40s:3", "cards: [{mps: {sizes: [1Gi, 6Gi]}}]", &seed);
}

TEST(equal_nodes_share_their_offers_however_many_there_are)
{
    CLEANUP(offering_clear) struct offering offering = offering_of("h100-80gb:2,l4:2", DEFAULT_POLICY, true);
    json_t *trimmed = json_array();

    for (int i = 0; i < 20; i++) {
        CLEANUP_FREE char *node = xasprintf("node-%d", i);

        publish(trimmed, node, &offering, POOL_COMBINED);
    }

    CLEANUP(snapshot_clear)
    struct snapshot snapshot = snapshot_make((struct snapshot_objects){.resource_slices = trimmed});

    assert_int_equal(snapshot_card_count(&snapshot), 80);
    assert_int_equal(snapshot.offer_sets.count, 4);
    assert_string_equal(snapshot.nodes.items[10].name, "node-10");
}

TEST(a_size_leaves_equal_shares_to_the_request_that_names_them)
{
    CLEANUP(offering_clear)
    struct offering offering =
        offering_of("l4,h100-80gb", "cards: [{match: {index: [0]}, mps: {replicas: 2}}]", true);
    json_auto_t *json = quoted("{'version': 1, 'containers': ["
                               "{'name': 'a', 'claim': 'a', 'limits': {'nvidia.com/gpu_memory': '10Gi'}},"
                               "{'name': 'b', 'claim': 'b', 'limits': {'nvidia.com/gpu.shared': '2'}}]}");
    CLEANUP_FREE char *text = json_print(json);
    CLEANUP(pod_request_clear) struct pod_request pod_request = {0};
    ERROR(err);

    assert_ok(pod_request_parse(text, &pod_request, &err), &err);

    CLEANUP(fit_pod_clear) struct fit_pod pod = fit_pod_make(&pod_request, false);
    CLEANUP(snapshot_clear) struct snapshot snapshot = snapshot_of(&offering, POOL_COMBINED);
    CLEANUP_FREE char *reason = unschedulable_reason(&snapshot, &pod);

    assert_null(reason);
}

TEST(a_node_whose_offers_are_on_their_way_rules_out_no_pod)
{
    CLEANUP(offering_clear) struct offering offering = offering_of("l4:1", DEFAULT_POLICY, true);
    CLEANUP(pod_request_clear) struct pod_request pod_request = pod_request_of("'nvidia.com/gpu': '2'");
    CLEANUP(fit_pod_clear) struct fit_pod pod = fit_pod_make(&pod_request, false);
    CLEANUP(snapshot_clear) struct snapshot snapshot = snapshot_of(&offering, POOL_COMBINED);
    CLEANUP_FREE char *reason = unschedulable_reason(&snapshot, &pod);
    json_t *trimmed = json_deep_copy(snapshot.objects.resource_slices);

    assert_string_equal(reason, "no node has more than 1");
    json_object_set_new(json_array_get(trimmed, 0), "generation", json_integer(1));

    CLEANUP(snapshot_clear)
    struct snapshot changing = snapshot_make((struct snapshot_objects){.resource_slices = trimmed});

    assert_string_equal(node_trouble(changing.nodes.items), "offers incomplete");
    assert_null(unschedulable_reason(&changing, &pod));
}

static bool fits(const struct fit_node *node, const struct fit_pod *pod)
{
    return fit_search(node, pod, (struct fit_options){0}, NULL) == SEARCH_FOUND;
}

static bool fits_without(const struct fit_node *node, const struct fit_pod *pod, const fit_holders *released,
                         const struct fit_holder *except)
{
    CLEANUP(fit_node_clear) struct fit_node copy = fit_node_copy(node);

    VEC_FOREACH(holder, released)
        if (*holder != except)
            fit_release(&copy, *holder);
    return fits(&copy, pod);
}

static void check_blockers(const struct fit_node *node, const struct fit_pod *pod)
{
    fit_holders blockers = fit_blockers(node, pod);

    assert_true(fits_without(node, pod, &blockers, NULL));
    VEC_FOREACH(holder, &blockers)
        assert_false(fits_without(node, pod, &blockers, *holder));
    VEC_FREE(&blockers);
}

TEST(a_pod_may_need_several_attachable_cards)
{
    CLEANUP(offering_clear) struct offering offering = offering_of("l4:1", DEFAULT_POLICY, true);
    CLEANUP(pod_request_clear) struct pod_request pod_request = pod_request_of("'nvidia.com/gpu': '2'");
    CLEANUP(fit_pod_clear) struct fit_pod pod = fit_pod_make(&pod_request, false);
    json_t *trimmed = json_array();

    for (const char *const *pool = (const char *const[]){"a", "b", NULL}; *pool; pool++) {
        json_auto_t *objects = pool_resource_slices(*pool, &offering.catalog, POOL_COMBINED);

        JSON_FOREACH(object, objects) {
            json_object_del(json_at(object, "spec"), "nodeName");
            json_array_append_new(trimmed, trim_resource_slice(object));
        }
    }

    CLEANUP(snapshot_clear)
    struct snapshot snapshot = snapshot_make((struct snapshot_objects){.resource_slices = trimmed});

    assert_null(unschedulable_reason(&snapshot, &pod));
}

TEST(the_pods_that_a_request_is_said_to_wait_for_are_enough_and_all_needed)
{
    static const char *const limits[] = {"'nvidia.com/gpu': '2'", "'nvidia.com/gpu_memory': '40Gi'",
                                         "'nvidia.com/gpu-20gb': '3'", "'nvidia.com/mig-1g.10gb': '12'"};
    CLEANUP(offering_clear) struct offering offering = offering_of("h100-80gb:3", DEFAULT_POLICY, true);
    unsigned waits = 0;

    for (uint64_t round = 0, seed = 2; round < 40; round++) {
        hold_some(&offering, &seed);

        CLEANUP(snapshot_clear) struct snapshot snapshot = snapshot_of(&offering, POOL_SPLIT);
        CLEANUP(pod_request_clear)
        struct pod_request pod_request = pod_request_of(limits[round % COUNT_OF(limits)]);
        CLEANUP(fit_pod_clear) struct fit_pod pod = fit_pod_make(&pod_request, false);

        if (fits(&snapshot.nodes.items->gpus, &pod))
            continue;
        check_blockers(&snapshot.nodes.items->gpus, &pod);
        waits++;
    }
    assert_in_range(waits, 10, 40);
}

static unsigned nodes_needed(const struct offering *offering, const char *limits, bool flat)
{
    CLEANUP(pod_request_clear) struct pod_request pod_request = pod_request_of(limits);
    CLEANUP_FREE char *text = pod_request_print(&pod_request);
    json_auto_t *template =
        claim_template_make(&pod_request, pod_request.containers.items, (struct claim_options){.flat = flat});
    json_auto_t *pod = quoted("{'metadata': {'uid': 'u', 'annotations': {}}, 'spec': {'resourceClaims': "
                              "[{'name': 'gpucarve-0', 'resourceClaimTemplateName': '%s'}]}, 'status': "
                              "{'conditions': [{'type': 'PodScheduled', 'reason': 'Unschedulable'}]}}",
                              json_string_at(template, "metadata.name"));
    CLEANUP(node_kinds_clear) node_kinds kinds = {0};
    struct shortage shortage = {0};

    json_object_set_new(json_at(pod, "metadata.annotations"), KEY_REQUEST, json_string(text));
    VEC_PUSH(&kinds, {.most = 1, .snapshot = snapshot_of(offering, POOL_COMBINED)});

    json_auto_t *waiting = json_build("[o]", placeholder_trim_pod(pod));

    placeholder_count(&kinds, waiting, &shortage);
    strings_clear(&shortage.pods);
    return shortage.nodes;
}

TEST(no_node_of_shares_is_added_for_a_flat_claim_that_could_not_use_them)
{
    CLEANUP(offering_clear)
    struct offering offering = offering_of("t4", "cards: [{timeSlicing: {replicas: 4}}]", true);

    VEC_FOREACH(offer, &offering.cards.items->list)
        replace_string(&offer->resource_name, RESOURCE_GPU);
    assert_int_equal(nodes_needed(&offering, "'nvidia.com/gpu': '2'", false), 1);
    assert_int_equal(nodes_needed(&offering, "'nvidia.com/gpu': '2'", true), 0);
}

TEST(why_says_when_only_the_placements_differ)
{
    CLEANUP(offering_clear) struct offering offering = offering_of("h100-80gb:2", DEFAULT_POLICY, true);
    CLEANUP(pod_request_clear) struct pod_request pod_request = pod_request_of("'nvidia.com/gpu-40gb': '2'");
    CLEANUP_FREE char *text = pod_request_print(&pod_request);
    json_auto_t *pod = json_build("{s:{s:s, s:s, s:{s:s}}}", "metadata", "name", "p", "namespace", "n",
                                  "annotations", KEY_REQUEST, text);

    offering_find(&offering, "gpu-0-mig-3g40gb-9-4")->held = true;
    offering_find(&offering, "gpu-1-mig-4g40gb-5-0")->held = true;

    CLEANUP(snapshot_clear) struct snapshot snapshot = snapshot_of(&offering, POOL_SPLIT);
    CLEANUP(why_answer_clear)
    struct why_answer answer = why_explain(&(struct why_input){.pod = pod, .snapshot = &snapshot});

    assert_string_equal(answer.text.data,
                        "p asks for 2 pieces of 40Gi; enough cards have room, but not at the same placement: "
                        "gpu-0 of node frees up when pod gpu-0-mig-3g40gb-9-4 ends.");
}

TEST(a_bar_shows_the_gap_between_slices_and_what_is_stranded)
{
    CLEANUP(offering_clear) struct offering offering = offering_of("h100-80gb:1", DEFAULT_POLICY, true);

    offering_find(&offering, "gpu-0-mig-2g20gb-14-2")->held = true;
    offering_find(&offering, "gpu-0-mig-1g10gb-19-6")->held = true;

    CLEANUP(snapshot_clear) struct snapshot snapshot = snapshot_of(&offering, POOL_COMBINED);
    CLEANUP_FREE char *page =
        status_draw(&snapshot, &(struct status_scope){0}, &(struct status_style){.ascii = true});

    assert_contains(page, "  gpu-0  --------####### --------### ....  40Gi     20Gi  20Gi slice");
}

/* Whoever can write a ResourceSlice can put anything in it. */
TEST(made_up_devices_draw_as_plain_text)
{
    static const char *const values[] = {
        "{'int': -1}",    "{'int': 9223372036854775807}", "{'int': 0}",     "{'string': '\\u001b[2J\\u009b'}",
        "{'string': ''}", "{'string': 'time-slicing'}",   "{'bool': true}", "{}"};
    static const char *const keys[] = {"fitsUpToMiB", "fitsUpToPPM", "profile", "productName", "sharing",
                                       "shares",      "closed",      "index",   "rank",        "uuid"};
    CLEANUP(offering_clear) struct offering offering = offering_of("a30:1,l4:1", DEFAULT_POLICY, true);

    for (uint64_t round = 0, seed = 3; round < 50; round++) {
        json_auto_t *published = pool_resource_slices("node", &offering.catalog, POOL_COMBINED);
        struct snapshot_objects objects = {.resource_slices = json_array(), .claims = json_array()};

        JSON_FOREACH(object, published) {
            JSON_FOREACH(device, json_at(object, "spec.devices")) {
                json_object_set_new(json_at(device, "attributes"), keys[random_below(&seed, COUNT_OF(keys))],
                                    quoted("%s", values[random_below(&seed, COUNT_OF(values))]));
                if (!random_below(&seed, 6))
                    hold(objects.claims, json_string_at(device, "name"), "\\u001b]0;x\\u0007");
            }
            json_array_append_new(objects.resource_slices, trim_resource_slice(object));
        }

        CLEANUP(snapshot_clear) struct snapshot snapshot = snapshot_make(objects);
        CLEANUP_FREE char *page = status_draw(&snapshot, &(struct status_scope){0},
                                              &(struct status_style){.ascii = true, .width = round * 3});

        assert_contains(page, "gpu-1");
        for (const char *at = page; *at; at++)
            assert_true(*at == '\n' || (*at >= ' ' && *at <= '~'));
    }
}

TEST(a_drain_adds_to_what_is_drained_and_a_resume_takes_from_it)
{
    static const struct {
        const char *before, *cards, *drained, *resumed;
    } cases[] = {
        {NULL, "", "all", NULL},
        {NULL, "1 gpu-0,1", "gpu-1,gpu-0", NULL},
        {"0, gpu-9", "gpu-0", "gpu-0,gpu-9", "gpu-9"},
        {"true", "1", "all", "gpu-0,gpu-2"},
        {"gpu-2", "all", "all", NULL},
    };
    CLEANUP(offering_clear) struct offering offering = offering_of("l4:3", DEFAULT_POLICY, true);
    CLEANUP(snapshot_clear) struct snapshot snapshot = snapshot_of(&offering, POOL_COMBINED);

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        CLEANUP(strings_clear) strings cards = strings_split(cases[i].cards, " ");
        CLEANUP_FREE char *drained = NULL, *resumed = NULL;
        ERROR(err);

        assert_ok(drain_value_with(cases[i].before, snapshot.nodes.items, &cards, &drained, &err), &err);
        assert_ok(drain_value_without(cases[i].before, snapshot.nodes.items, &cards, &resumed, &err), &err);
        assert_string_equal(drained, cases[i].drained);
        assert_true(streq(resumed, cases[i].resumed));
    }
}

TEST(only_an_answer_to_the_present_annotation_ends_a_drain)
{
    static const struct {
        const char *node;
        enum drain_stage stage;
    } cases[] = {
        {"{'drain': 'gpu-0'}", DRAIN_UNANSWERED},
        {"{'drain': 'gpu-0', 'drainState': 'drained: gpu-1'}", DRAIN_UNANSWERED},
        {"{'drain': 'gpu-0', 'drainState': 'waiting: gpu-0'}", DRAIN_WAITING},
        {"{'drain': 'gpu-0', 'drainState': 'invalid: gpu-9'}", DRAIN_UNANSWERED},
        {"{'drain': 'gpu-0', 'drainState': 'invalid: gpu-0'}", DRAIN_INVALID},
        {"{'drain': 'all', 'drainState': 'drained: all'}", DRAIN_DONE},
        {"{'drain': 'gpu-1', 'drainState': 'drained: gpu-1'}", DRAIN_CANCELLED},
        {"{'drainState': 'drained: gpu-0'}", DRAIN_CANCELLED},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_auto_t *node = quoted("%s", cases[i].node);

        assert_int_equal(drain_stage("gpu-0", node, NULL), cases[i].stage);
    }
}

TEST(a_drain_is_withdrawn_without_the_drains_before_it)
{
    CLEANUP(strings_clear) strings added = drain_value_added("gpu-0", "gpu-0,gpu-9");
    CLEANUP_FREE char *left = NULL;
    ERROR(err);

    assert_ok(drain_value_without("gpu-0,gpu-9,gpu-1", NULL, &added, &left, &err), &err);
    assert_string_equal(left, "gpu-0,gpu-1");
}

TEST(pods_that_monitor_or_manage_the_node_s_cards_are_named)
{
    static const char *const results[] = {
        "'pool': 'node', 'device': 'monitor'",
        "'pool': 'node', 'device': 'management', 'adminAccess': true",
        "'pool': 'node', 'device': 'gpu-0', 'adminAccess': true",
        "'pool': 'node', 'device': 'gpu-0'",
        "'pool': 'other', 'device': 'monitor'",
    };
    json_auto_t *claims = json_array();

    for (size_t i = 0; i < COUNT_OF(results); i++) {
        json_auto_t *claim = quoted(
            "{'metadata': {'name': 'c', 'namespace': 'n'}, 'status': {'reservedFor': [{'resource': 'pods', "
            "'name': 'p%zu'}], 'allocation': {'devices': {'results': [{'driver': 'gpu.nvidia.com', %s}]}}}}",
            i, results[i]);

        json_array_append_new(claims, trim_admin_claim(claim));
    }

    CLEANUP(strings_clear) strings pods = drain_admin_pods("node", claims);
    CLEANUP_FREE char *names = strings_join(&pods, " ");

    assert_string_equal(names, "n/p0 n/p1 n/p2");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(room_and_placements_are_read_back_as_they_were_offered),
        cmocka_unit_test(equal_nodes_share_their_offers_however_many_there_are),
        cmocka_unit_test(a_size_leaves_equal_shares_to_the_request_that_names_them),
        cmocka_unit_test(a_node_whose_offers_are_on_their_way_rules_out_no_pod),
        cmocka_unit_test(a_pod_may_need_several_attachable_cards),
        cmocka_unit_test(the_pods_that_a_request_is_said_to_wait_for_are_enough_and_all_needed),
        cmocka_unit_test(no_node_of_shares_is_added_for_a_flat_claim_that_could_not_use_them),
        cmocka_unit_test(why_says_when_only_the_placements_differ),
        cmocka_unit_test(a_bar_shows_the_gap_between_slices_and_what_is_stranded),
        cmocka_unit_test(made_up_devices_draw_as_plain_text),
        cmocka_unit_test(a_drain_adds_to_what_is_drained_and_a_resume_takes_from_it),
        cmocka_unit_test(only_an_answer_to_the_present_annotation_ends_a_drain),
        cmocka_unit_test(a_drain_is_withdrawn_without_the_drains_before_it),
        cmocka_unit_test(pods_that_monitor_or_manage_the_node_s_cards_are_named),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
