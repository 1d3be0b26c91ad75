#include "cli/cluster_client.h"

#include "cli/outline_fetch.h"
#include "core/admission/claim_template.h"
#include "core/cluster/trimmed_objects.h"

#include <ctype.h>
#include <limits.h>
#include <unistd.h>

int cluster_client_open(const struct cluster_options *options, struct cluster_client *out, struct error *err)
{
    out->loop = loop_new();
    return kube_new(out->loop, options->kubeconfig, options->context, &out->kube, err);
}

void cluster_client_close(struct cluster_client *client)
{
    kube_free(TAKE(client->kube));
    loop_free(TAKE(client->loop));
}

struct object_lists object_lists_make(const char *node)
{
    struct object_lists lists = {
        .of = {
            [OBJECTS_RESOURCE_SLICES] = {.path = RESOURCE_SLICES_PATH, .keep = trim_resource_slice},
            [OBJECTS_CLAIMS] = {.path = "/apis/resource.k8s.io/v1/resourceclaims?limit=500",
                                .keep = trim_claim},
            [OBJECTS_NODES] = {.path = "/api/v1/nodes", .keep = trim_node},
            [OBJECTS_WAITING_PODS] =
                {.path = "/api/v1/pods?fieldSelector=spec.nodeName=&labelSelector=" KEY_MANAGED,
                 .keep = trim_waiting_pod},
        }};

    if (node) {
        lists.of[OBJECTS_RESOURCE_SLICES].path =
            *VEC_PUSH(&lists.paths, kube_path(RESOURCE_SLICES_PATH ",spec.nodeName=%s", node));
        lists.of[OBJECTS_NODES].path =
            *VEC_PUSH(&lists.paths, kube_path("/api/v1/nodes?fieldSelector=metadata.name=%s", node));
        lists.of[OBJECTS_WAITING_PODS].path = NULL;
    }
    return lists;
}

void object_lists_clear(struct object_lists *lists)
{
    for (size_t i = 0; i < OBJECTS_COUNT; i++)
        kube_listing_clear(&lists->of[i]);
    strings_clear(&lists->paths);
}

/* The ResourceSlices of a whole cluster are too large to read, so their outlines stand in where they can. */
void object_lists_fetch(struct object_lists *lists, const struct cluster_client *client)
{
    struct kube_listing *slices = &lists->of[OBJECTS_RESOURCE_SLICES];
    const struct kube_listing in_full = *slices;
    bool outlined = streq(slices->path, RESOURCE_SLICES_PATH);

    if (outlined)
        *slices = outline_listing();
    kube_list_many(client->kube, lists->of, OBJECTS_COUNT);
    if (outlined && !(slices->items && outlines_complete(client->kube, slices->items))) {
        kube_listing_clear(slices);
        *slices = in_full;
        kube_list_many(client->kube, slices, 1);
    }
}

int object_lists_check(const struct object_lists *lists, enum object_kind kind, struct error *err)
{
    const struct error *failure = &lists->of[kind].failure;

    if (!failure->message)
        return 0;
    if (failure->code == HTTP_STATUS_NOT_FOUND) {
        error_format(err, HTTP_STATUS_NOT_FOUND,
                     "this cluster does not serve resource.k8s.io/v1, which says who holds which card");
        return error_hint(err, "for nodes that serve the device plugin API, see kubectl describe nodes");
    }
    error_format(err, failure->code, "%s", failure->message);
    if (failure->code == HTTP_STATUS_FORBIDDEN)
        return error_hint(err,
                          "ask an admin for the right to list and watch resourceslices and resourceclaims");
    return -1;
}

struct snapshot object_lists_to_snapshot(struct object_lists *lists)
{
    struct kube_listing *of = lists->of;

    return snapshot_make(
        (struct snapshot_objects){TAKE(of[OBJECTS_RESOURCE_SLICES].items), TAKE(of[OBJECTS_CLAIMS].items),
                                  TAKE(of[OBJECTS_NODES].items), TAKE(of[OBJECTS_WAITING_PODS].items)});
}

char *own_node_name(void)
{
    const char *given = getenv("NODE_NAME");
    char *name = given && *given ? xstrdup(given) : xcalloc(HOST_NAME_MAX + 1, 1);

    if (!*name)
        gethostname(name, HOST_NAME_MAX);
    for (char *at = name; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return name;
}

int cluster_client_get_node(const struct cluster_client *client, const char *name, json_t **out,
                            struct error *err)
{
    CLEANUP_FREE char *path = kube_path("/api/v1/nodes/%s", name), *clean = one_line(name);

    if (kube_call_now(client->kube, KUBE_GET, path, NULL, out, err) == 0)
        return 0;
    if (err->code != HTTP_STATUS_NOT_FOUND)
        return -1;
    error_format(err, HTTP_STATUS_NOT_FOUND, "the cluster has no node \"%s\"", clean);
    return error_hint(err, "give --node one of the names that kubectl get nodes lists");
}
