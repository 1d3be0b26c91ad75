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

static json_t *sound_digests(void)
{
    static json_t *digests;

    if (!digests) {
        CLEANUP(offering_clear) struct offering offering = {0};
        ERROR(err);

        REQUIRE(offering_make(NULL, "h100-80gb:1,t4:1", true, &offering, &err) == 0);

        json_auto_t *published = pool_resource_slices("n", &offering.catalog, POOL_COMBINED);

        digests = json_array();
        JSON_FOREACH(resource_slice, published)
            json_array_append_new(digests, trim_resource_slice(resource_slice));
    }
    return json_copy(digests);
}

static json_t *with(json_t *digests, json_t *(*digest)(json_t *), json_t *object)
{
    if (json_is_object(object))
        json_array_append_new(digests, digest(object));
    return digests;
}

static void try_why(const json_t *input, const struct snapshot *snapshot)
{
    json_t *pod = json_at(input, "pod"), *name;
    json_auto_t *names = pod_claim_names(pod), *claims = json_object();
    const char *key;

    json_object_foreach(names, key, name)
        json_object_set(claims, key, json_at(input, "claim"));

    struct answer answer = why_answer(&(struct evidence){
        .pod = pod, .events = json_at(input, "events"), .claims = claims, .snapshot = snapshot});

    REQUIRE(is_printable(answer.text.data));
    json_decref(answer_to_json(&answer, pod));
    answer_clear(&answer);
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
        .resource_slices = with(sound_digests(), trim_resource_slice, json_at(input, "slice")),
        .claims = with(json_array(), trim_claim, json_at(input, "claim")),
        .nodes = with(json_array(), trim_node_for_placement, json_at(input, "node")),
        .waiting_pods = with(json_array(), trim_waiting_pod, json_at(input, "pod")),
    });
    CLEANUP_FREE char *picture = status_draw(&snapshot, &(struct status_scope){0},
                                             &(struct status_style){.home = "ns", .width = size % 120});

    REQUIRE(is_printable(picture));
    json_decref(status_to_json(&snapshot, &(struct status_scope){0}));
    try_why(input, &snapshot);
    try_cgroups(input);
    return 0;
}
