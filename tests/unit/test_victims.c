/* The planner's victims on small random clusters, compared with those of an exhaustive search. */
#include "core/admission/admission.h"
#include "core/api/pod.h"
#include "core/dra/resource_slices.h"
#include "core/fit/search.h"
#include "core/reconcile/make_room.h"
#include "support/offering.h"
#include "support/quoted.h"
#include "support/test.h"

#include <sys/param.h>

#define CLUSTERS 400
#define NODES_MAX 3
#define PODS_MAX 9
#define NODE_CPUS 16
#define BUDGETS 2
#define WAITING_PRIORITY 2

struct running {
    int priority;
    unsigned cpus, budget; /* a budget of BUDGETS or more is none */
    unsigned claim;        /* the position of the pod whose pieces it uses */
    const char *pieces[2];
};

struct node {
    char name[8];
    struct running pods[PODS_MAX];
    unsigned pod_count;
};

struct world {
    struct cached_objects objects;
    struct snapshot snapshot;
    struct node nodes[NODES_MAX];
    unsigned node_count, allowed[BUDGETS], cpus;
    struct pod_request request;
};

static void world_clear(struct world *world)
{
    snapshot_clear(&world->snapshot);
    pod_request_clear(&world->request);
    for (size_t kind = 0; kind < KIND_COUNT; kind++)
        json_decref(world->objects.of[kind]);
}

/* Takes over `object`. */
static void store(struct world *world, enum api_kind kind, json_t *(*keep)(json_t *object), json_t *object)
{
    json_auto_t *owned = object, *list = json_build("[o]", keep(owned));

    json_object_update_new(world->objects.of[kind], objects_by_key(list));
}

static const char *take_some_offer(struct fit_node *cards, uint64_t *seed)
{
    struct fit_card *card = &cards->cards.items[random_below(seed, (unsigned)cards->cards.count)];

    for (int tries = 0; tries < 20; tries++) {
        const struct offer *offer =
            &card->offers->list.items[random_below(seed, (unsigned)card->offers->list.count)];

        if (fit_is_free(card, offer)) {
            fit_card_hold(card, offer, NULL);
            return offer->name;
        }
    }
    return NULL;
}

static void store_claim(struct world *world, const struct node *node, unsigned owner)
{
    json_t *claim = quoted("{'metadata': {'namespace': 'n', 'name': '%s-%u'}, 'status': {'reservedFor': [], "
                           "'allocation': {'devices': {'results': []}}}}",
                           node->name, owner);

    for (size_t i = 0; i < 2 && node->pods[owner].pieces[i]; i++)
        json_array_append_new(json_at(claim, "status.allocation.devices.results"),
                              quoted("{'driver': 'gpu.nvidia.com', 'pool': '%s', 'device': '%s'}", node->name,
                                     node->pods[owner].pieces[i]));
    for (unsigned i = 0; i < node->pod_count; i++)
        if (node->pods[i].claim == owner)
            json_array_append_new(json_at(claim, "status.reservedFor"),
                                  quoted("{'resource': 'pods', 'uid': '%s-%u'}", node->name, i));
    store(world, KIND_CLAIM, cached_claim, claim);
}

/* Some pods have no GPU, some have two pieces, and some share the claim of the pod before them. */
static void fill_node(struct world *world, struct node *node, uint64_t *seed)
{
    CLEANUP(fit_node_clear)
    struct fit_node cards = fit_node_copy(&snapshot_node(&world->snapshot, node->name)->gpus);
    unsigned cpus_left = NODE_CPUS;

    node->pod_count = 3 + random_below(seed, PODS_MAX - 2);
    for (unsigned i = 0; i < node->pod_count; i++) {
        struct running *pod = &node->pods[i];
        unsigned kind = random_below(seed, 8), cpus = random_below(seed, 5);

        pod->priority = (int)random_below(seed, 5) - 2;
        pod->cpus = MIN(cpus, cpus_left);
        pod->budget = random_below(seed, 3 * BUDGETS);
        pod->claim = kind == 0 && i ? node->pods[i - 1].claim : i;
        pod->pieces[0] = pod->claim == i && kind != 1 ? take_some_offer(&cards, seed) : NULL;
        pod->pieces[1] = pod->pieces[0] && kind == 2 ? take_some_offer(&cards, seed) : NULL;
        cpus_left -= pod->cpus;
        store(world, KIND_POD, cached_pod,
              quoted("{'metadata': {'namespace': 'n', 'name': '%s-%u', 'uid': '%s-%u', 'labels': {'budget': "
                     "'%u'}}, "
                     "'spec': {'nodeName': '%s', 'priority': %d, 'resourceClaims': [], 'containers': "
                     "[{'resources': {'requests': {'cpu': '%u'}}}]}}",
                     node->name, i, node->name, i, pod->budget, node->name, pod->priority, pod->cpus));
    }
    for (unsigned i = 0; i < node->pod_count; i++)
        if (node->pods[i].pieces[0])
            store_claim(world, node, i);
}

static void add_waiting_pod(struct world *world, uint64_t *seed)
{
    static const char *const limits[] = {
        "'nvidia.com/gpu': '1'",           "'nvidia.com/gpu': '2'",
        "'nvidia.com/gpu_memory': '10Gi'", "'nvidia.com/gpu_memory': '17Gi'",
        "'nvidia.com/gpu_memory': '40Gi'", "'nvidia.com/gpu': '2', 'nvidia.com/gpu_memory': '20Gi'",
        "'nvidia.com/mig-1g.10gb': '3'",
    };
    const char *asked = limits[random_below(seed, COUNT_OF(limits))];
    const struct admission_options options = {
        .leave = &(strings){0}, .placement = PLACEMENT_PACK, .pod_id = "id"};
    CLEANUP(admission_clear) struct admission admitted = {0};
    ERROR(err);

    world->cpus = random_below(seed, 3) ? 0 : random_below(seed, NODE_CPUS);

    json_auto_t *pod = quoted("{'metadata': {'namespace': 'n', 'name': 'w', 'uid': 'w'}, 'spec': "
                              "{'priority': %d, 'containers': [{'name': "
                              "'c', 'resources': {'limits': {%s}, 'requests': {'cpu': '%u'}}}]}, 'status': "
                              "{'conditions': [{'type': "
                              "'PodScheduled', 'reason': 'Unschedulable'}]}}",
                              WAITING_PRIORITY, asked, world->cpus);

    assert_ok(admission_decide(pod, &options, &admitted, &err), &err);
    assert_ok(pod_request_parse(pod_request_text(admitted.pod), &world->request, &err), &err);
    pod_set_gate(admitted.pod, PLANNER_GATE, false);
    store(world, KIND_POD, cached_pod, json_incref(admitted.pod));
    store(
        world, KIND_CLAIM, cached_claim,
        quoted(
            "{'metadata': {'namespace': 'n', 'name': 'gpucarve-pod-id-0'}, 'spec': {'devices': {'requests': "
            "[{'name': 'gpu', 'exactly': {'deviceClassName': 'gpucarve'}}]}}}"));
}

/* `published` has the ResourceSlices of each kind of node. */
static void make_world(struct world *world, json_t *published, uint64_t *seed)
{
    json_t *resource_slices = json_array();

    for (size_t kind = 0; kind < KIND_COUNT; kind++)
        world->objects.of[kind] = json_object();
    world->node_count = 1 + random_below(seed, NODES_MAX);
    for (unsigned i = 0; i < world->node_count; i++) {
        memcpy(world->nodes[i].name, (const char[]){(char)('a' + i), '\0'}, 2);
        JSON_FOREACH(each,
                     json_array_get(published, random_below(seed, (unsigned)json_array_size(published)))) {
            json_t *copy = json_copy(each);

            json_object_set_new(copy, "pool", json_string(world->nodes[i].name));
            json_array_append_new(resource_slices, copy);
        }
        store(world, KIND_NODE, cached_node,
              quoted("{'metadata': {'name': '%s'}, 'status': {'allocatable': {'cpu': '%d', 'pods': '99'}, "
                     "'conditions': [{'type': 'Ready', 'status': 'True'}]}}",
                     world->nodes[i].name, NODE_CPUS));
    }
    world->snapshot = snapshot_make((struct snapshot_objects){.resource_slices = resource_slices});
    for (unsigned i = 0; i < world->node_count; i++)
        fill_node(world, &world->nodes[i], seed);
    for (unsigned i = 0; i < BUDGETS; i++) {
        world->allowed[i] = random_below(seed, 3);
        store(world, KIND_DISRUPTION_BUDGET, trim_disruption_budget,
              quoted("{'metadata': {'namespace': 'n', 'name': 'b%u'}, 'spec': {'selector': {'matchLabels': "
                     "{'budget': '%u'}}}, 'status': {'disruptionsAllowed': %u}}",
                     i, i, world->allowed[i]));
    }
    add_waiting_pod(world, seed);
}

/* `victims` has a bit for each pod. */
static bool fits_without(const struct world *world, const struct node *node, unsigned victims)
{
    CLEANUP(fit_node_clear)
    struct fit_node cards = fit_node_copy(&snapshot_node(&world->snapshot, node->name)->gpus);
    CLEANUP(fit_pod_clear) struct fit_pod pod = fit_pod_make(&world->request, false);
    unsigned cpus = world->cpus, held = 0;

    for (unsigned i = 0; i < node->pod_count; i++)
        if (!(victims & 1U << i)) {
            cpus += node->pods[i].cpus;
            held |= 1U << node->pods[i].claim;
        }
    for (unsigned i = 0; i < node->pod_count; i++)
        for (size_t piece = 0; piece < 2 && held & 1U << i && node->pods[i].pieces[piece]; piece++)
            fit_hold_device(&cards, node->pods[i].pieces[piece], NULL, NULL);
    pod.exact_shares = true;
    return cpus <= NODE_CPUS &&
           fit_search(&cards, &pod, (struct fit_options){.mix_ranks = true}, NULL) == SEARCH_FOUND;
}

/* The digits are the broken budgets, the highest priority, the count and the sum. UINT32_MAX if it is not
 * allowed. */
static unsigned cost_of(const struct world *world, const struct node *node, unsigned victims)
{
    unsigned spent[3 * BUDGETS] = {0}, broken = 0, top = 0, count = 0, sum = 0;

    for (unsigned i = 0; i < node->pod_count; i++) {
        const struct running *pod = &node->pods[i];

        if (!(victims & 1U << i))
            continue;
        if (pod->priority >= WAITING_PRIORITY)
            return UINT32_MAX;
        broken += pod->budget < BUDGETS && ++spent[pod->budget] > world->allowed[pod->budget];
        top = MAX(top, (unsigned)(pod->priority + 2));
        count++;
        sum += (unsigned)(pod->priority + 2);
    }
    return ((broken * 100 + top) * 100 + count) * 100 + sum;
}

static unsigned least_cost(const struct world *world)
{
    unsigned least = UINT32_MAX;

    for (const struct node *node = world->nodes; node < world->nodes + world->node_count; node++)
        for (unsigned victims = 0; victims < 1U << node->pod_count; victims++)
            if (cost_of(world, node, victims) < least && fits_without(world, node, victims))
                least = cost_of(world, node, victims);
    return least;
}

static const struct snapshot *snapshot_of(void *world)
{
    return &((struct world *)world)->snapshot;
}

/* 0 if the planner evicts nobody. */
static unsigned planned_cost(struct world *world)
{
    CLEANUP(timeline_clear) struct timeline timeline = {0};
    CLEANUP(make_room_memory_clear) struct make_room_memory memory = {0};
    CLEANUP(actions_clear) struct actions actions = {0};
    unsigned victims = 0;

    timeline_begin_run(&timeline, 1);
    make_room_decide(&(struct make_room_inputs){.objects = &world->objects,
                                                .snapshot = snapshot_of,
                                                .snapshot_context = world,
                                                .policy = {.preemption = true, .timeout_ms = 30000},
                                                .may_search = true,
                                                .timeline = &timeline},
                     &memory, &actions);
    if (!actions.writes.count)
        return 0;
    assert_int_equal(actions.writes.count, 1);

    const struct api_write *write = actions.writes.items;
    const struct node *node = &world->nodes[*json_string_at(write->object, "metadata.name") - 'a'];
    json_auto_t *plans = eviction_plans_of_node(write->body);

    JSON_FOREACH(victim, json_at(plans, "w.evict"))
        victims |= 1U << (json_string_at(victim, "uid")[2] - '0');
    assert_true(fits_without(world, node, victims));
    return cost_of(world, node, victims);
}

TEST(victims_are_as_good_as_those_of_an_exhaustive_search)
{
    static const char *const kinds[] = {"h100-80gb:1", "h100-80gb:3", "l40s:1", "l40s:2"};
    json_auto_t *published = json_array();
    unsigned preemptions = 0;

    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        CLEANUP(offering_clear) struct offering offering = offering_of(kinds[i], "cards: []", true);
        json_auto_t *objects = pool_resource_slices("node", &offering.catalog, POOL_SPLIT);

        json_array_append_new(published, json_array());
        JSON_FOREACH(object, objects)
            json_array_append_new(json_array_get(published, i), cached_resource_slice(object));
    }
    for (uint64_t number = 1; number <= CLUSTERS; number++) {
        CLEANUP(world_clear) struct world world = {0};
        uint64_t seed = number;

        make_world(&world, published, &seed);

        unsigned least = least_cost(&world), planned = planned_cost(&world);

        if (planned != (least == UINT32_MAX ? 0 : least))
            fail_msg("cluster %d: the victims cost %u, and could cost %u", (int)number, planned, least);
        preemptions += planned > 0;
    }
    assert_in_range(preemptions, CLUSTERS / 4, CLUSTERS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(victims_are_as_good_as_those_of_an_exhaustive_search)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
