/* Objects of the cluster, as `gpucarve status`, `gpucarve why`, the webhook's warnings and the metrics read
 * them. The input has a "pod", its "events", a "claim", a "node", and a "slice" beside those of the node "n".
 */
#include "core/cluster/node_filter.h"
#include "core/cluster/trimmed_objects.h"
#include "core/dra/resource_slices.h"
#include "core/ledger/node_pods.h"
#include "support/fuzz.h"
#include "support/mutate_json.h"
#include "support/offering.h"
#include "view/status.h"
#include "view/why.h"

DEFINE_JSON_MUTATOR

static json_t *valid_resource_slices(void)
{
    static json_t *objects;

    if (!objects) {
        CLEANUP(offering_clear) struct offering offering = {0};
        ERROR(err);

        REQUIRE(offering_make(NULL, "h100-80gb:1,t4:1", true, &offering, &err) == 0);

        json_auto_t *published = pool_resource_slices("n", &offering.catalog, POOL_COMBINED);

        objects = json_array();
        JSON_FOREACH(resource_slice, published)
            json_array_append_new(objects, trim_resource_slice(resource_slice));
    }
    return json_copy(objects);
}

static json_t *with(json_t *objects, json_t *(*trim)(json_t *), json_t *object)
{
    if (json_is_object(object))
        json_array_append_new(objects, trim(object));
    return objects;
}

static void try_why(const json_t *input, const struct snapshot *snapshot)
{
    json_t *pod = json_at(input, "pod"), *name;
    json_auto_t *names = pod_claim_names(pod), *claims = json_object();
    const char *key;

    json_object_foreach(names, key, name)
        json_object_set(claims, key, json_at(input, "claim"));

    struct why_answer answer = why_explain(&(struct why_input){
        .pod = pod, .events = json_at(input, "events"), .claims = claims, .snapshot = snapshot});

    REQUIRE(is_printable(answer.text.data));
    json_decref(why_answer_to_json(&answer, pod));
    why_answer_clear(&answer);
}

static void try_cgroups(const json_t *input)
{
    json_auto_t *pods = json_build("[O]", json_at(input, "pod"));
    CLEANUP(node_pods_clear) node_pods list = node_pods_of(pods);

    if (json_string_at(input, "cgroups"))
        node_pod_of_cgroups(&list, json_string_at(input, "cgroups"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    json_auto_t *input = json_loadb((const char *)data, size, 0, NULL);

    if (!json_string_at(input, "pod.metadata.name") || !json_string_at(input, "pod.metadata.namespace"))
        return 0;

    CLEANUP(snapshot_clear)
    struct snapshot snapshot = snapshot_make((struct snapshot_objects){
        .resource_slices = with(valid_resource_slices(), trim_resource_slice, json_at(input, "slice")),
        .claims = with(json_array(), trim_claim, json_at(input, "claim")),
        .nodes = with(json_array(), trim_node_for_placement, json_at(input, "node")),
        .waiting_pods = with(json_array(), trim_waiting_pod, json_at(input, "pod")),
    });
    CLEANUP_FREE char *text = status_draw(&snapshot, &(struct status_scope){0},
                                          &(struct status_style){.home = "ns", .width = size % 120});

    REQUIRE(is_printable(text));
    json_decref(status_to_json(&snapshot, &(struct status_scope){0}));
    try_why(input, &snapshot);
    try_cgroups(input);
    return 0;
}
