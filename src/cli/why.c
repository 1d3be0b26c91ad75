#include "view/why.h"

#include "base/format.h"
#include "cli/cluster_client.h"
#include "cli/terminal.h"
#include "core/cluster/node_filter.h"
#include "core/cluster/trimmed_objects.h"

#include <stdio.h>

static struct cluster_options connection;
static const char *namespace, *output = "text";

/* POD, pod/POD as kubectl prints it, or NAMESPACE/POD as gpucarve status does. */
static int get_pod(const struct cluster_client *client, const char *operand, json_t **out, struct error *err)
{
    const char *slash = strchr(operand, '/'), *name = slash ? slash + 1 : operand;
    CLEANUP_FREE char *prefix = slash ? xstrndup(operand, (size_t)(slash - operand)) : NULL;
    const char *home = namespace ? namespace : kube_namespace(client->kube);

    if (prefix && !streq(prefix, "pod") && !streq(prefix, "pods"))
        home = prefix;

    CLEANUP_FREE char *path = kube_path("/api/v1/namespaces/%s/pods/%s", home, name);
    CLEANUP_FREE char *clean_home = printable(home), *clean_name = printable(name);

    if (kube_call_now(client->kube, KUBE_GET, path, NULL, out, err) == 0)
        return 0;
    if (err->code != HTTP_STATUS_NOT_FOUND)
        return -1;
    error_format(err, 0, "namespace \"%s\" has no pod \"%s\"", clean_home, clean_name);
    return error_hint(err,
                      "name its namespace with -n; for a workload that makes no pod, see kubectl get events");
}

static int get_claims(const struct cluster_client *client, const json_t *pod, json_t *claims,
                      struct error *err)
{
    json_auto_t *names = pod_claim_names(pod);
    const char *key;
    json_t *name, *claim;

    json_object_foreach(names, key, name) {
        if (!json_is_string(name))
            continue;

        CLEANUP_FREE char *path =
            kube_path("/apis/resource.k8s.io/v1/namespaces/%s/resourceclaims/%s",
                      json_string_at(pod, "metadata.namespace"), json_string_value(name));

        if (kube_call_now(client->kube, KUBE_GET, path, NULL, &claim, err) == 0)
            json_object_set_new(claims, key, claim);
        else if (err->code != HTTP_STATUS_NOT_FOUND)
            return -1;
    }
    error_clear(err);
    return 0;
}

/* Events only add detail, so it is not an error if the user may not read them. */
static json_t *get_events(const struct cluster_client *client, const json_t *pod)
{
    CLEANUP_FREE char *path =
        kube_path("/api/v1/namespaces/%s/events?fieldSelector=involvedObject.uid=%s",
                  json_string_at(pod, "metadata.namespace"), json_string_at(pod, "metadata.uid"));
    json_auto_t *list = NULL;
    ERROR(ignored);

    kube_list_now(client->kube, path, &list, &ignored);
    return json_incref(json_at(list, "items"));
}

/* A card that several nodes can reach is a pool of its own. */
static bool uses_other_pools(json_t *claims, const char *node)
{
    const char *key;
    json_t *claim;

    json_object_foreach(claims, key, claim)
        JSON_FOREACH(result, json_at(claim, "status.allocation.devices.results"))
            if (streq(json_string_at(result, "driver"), DRIVER_NAME) &&
                !streq(json_string_at(result, "pool"), node))
                return true;
    return false;
}

/* For a scheduled pod it is enough to read its node's offers and its own claims, which takes fewer rights. */
static int get_snapshot(const struct cluster_client *client, struct why_input *input, struct snapshot *out,
                        struct error *err)
{
    const char *node = json_string_at(input->pod, "spec.nodeName"), *key;
    CLEANUP(object_lists_clear)
    struct object_lists lists = object_lists_make(uses_other_pools(input->claims, node) ? NULL : node);
    json_t *claim;

    if (!json_object_size(input->claims))
        return 0;
    lists.of[OBJECTS_NODES].keep = trim_node_for_placement;
    lists.of[OBJECTS_WAITING_PODS].path = NULL;
    if (node)
        lists.of[OBJECTS_CLAIMS].path = lists.of[OBJECTS_NODES].path = NULL;
    object_lists_fetch(&lists, client);
    for (enum object_kind kind = 0; kind <= OBJECTS_CLAIMS; kind++) {
        if (lists.of[kind].failure.code == HTTP_STATUS_FORBIDDEN)
            input->forbidden = true;
        else if (object_lists_check(&lists, kind, err) < 0)
            return -1;
    }
    if (node) {
        lists.of[OBJECTS_CLAIMS].items = json_array();
        json_object_foreach(input->claims, key, claim)
            json_array_append_new(lists.of[OBJECTS_CLAIMS].items, trim_claim(claim));
    }
    *out = object_lists_to_snapshot(&lists);
    return 0;
}

static int run(const strings *operands, struct error *err)
{
    CLEANUP(cluster_client_close) struct cluster_client client = {0};
    CLEANUP(snapshot_clear) struct snapshot snapshot = {0};
    json_auto_t *pod = NULL, *claims = json_object();

    if (operands->count != 1)
        return error_set(err, "name one pod, as in: gpucarve why trainer-0 -n research");
    if (cluster_client_open(&connection, &client, err) < 0 ||
        get_pod(&client, operands->items[0], &pod, err) < 0 || get_claims(&client, pod, claims, err) < 0)
        return -1;

    json_auto_t *events = get_events(&client, pod);
    struct why_input input = {.pod = pod, .events = events, .claims = claims, .snapshot = &snapshot};

    if (get_snapshot(&client, &input, &snapshot, err) < 0)
        return -1;

    CLEANUP(why_answer_clear) struct why_answer answer = why_explain(&input);
    CLEANUP(text_clear) struct text lines = {0};
    json_auto_t *json = why_answer_to_json(&answer, pod);

    text_add_wrapped(&lines, answer.text.data, 0, terminal_inspect().width);
    if (streq(output, "json"))
        print_json(json, false);
    else
        fputs(lines.data, stdout);
    return 0;
}

const struct command why_command = {
    .name = "why",
    .summary = "Say what a pod got, or why it waits",
    .operands = "POD",
    .examples = "  gpucarve why trainer-0\n"
                "  kubectl gpucarve why trainer-0 -n research -o json\n",
    .options =
        (const struct cli_option[]){
            {"namespace", "NAME", "The pod's namespace (default: that of the context)", .text = &namespace,
             .letter = 'n'},
            OUTPUT_OPTION(output),
            CLUSTER_OPTIONS(connection),
            {0},
        },
    .run = run,
};
