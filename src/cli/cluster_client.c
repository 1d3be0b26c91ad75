#include "cli/cluster_client.h"

#include "core/admission/claim_template.h"
#include "core/cluster/trimmed_objects.h"

#include <ctype.h>
#include <limits.h>
#include <unistd.h>

int session_open(const struct session_options *options, struct session *out, struct error *err)
{
    out->loop = loop_new();
    return kube_new(out->loop, options->kubeconfig, options->context, &out->kube, err);
}

void session_close(struct session *session)
{
    kube_free(TAKE(session->kube));
    loop_free(TAKE(session->loop));
}

struct rolls rolls_make(const char *node)
{
    struct rolls rolls = {
        .of = {
            [ROLL_RESOURCE_SLICES] = {.path = RESOURCE_SLICES_PATH, .keep = digest_resource_slice},
            [ROLL_CLAIMS] = {.path = "/apis/resource.k8s.io/v1/resourceclaims", .keep = digest_claim},
            [ROLL_NODES] = {.path = "/api/v1/nodes", .keep = digest_node},
            [ROLL_WAITING_PODS] = {.path =
                                       "/api/v1/pods?fieldSelector=spec.nodeName=&labelSelector=" KEY_MANAGED,
                                   .keep = digest_waiting_pod},
        }};

    if (node) {
        rolls.of[ROLL_RESOURCE_SLICES].path =
            *VEC_PUSH(&rolls.paths, kube_path(RESOURCE_SLICES_PATH ",spec.nodeName=%s", node));
        rolls.of[ROLL_NODES].path =
            *VEC_PUSH(&rolls.paths, kube_path("/api/v1/nodes?fieldSelector=metadata.name=%s", node));
        rolls.of[ROLL_WAITING_PODS].path = NULL;
    }
    return rolls;
}

void rolls_clear(struct rolls *rolls)
{
    for (size_t i = 0; i < ROLL_COUNT; i++)
        gathering_clear(&rolls->of[i]);
    strings_clear(&rolls->paths);
}

int rolls_check(const struct rolls *rolls, enum roll roll, struct error *err)
{
    const struct error *failure = &rolls->of[roll].failure;

    if (!failure->message)
        return 0;
    if (failure->code == HTTP_STATUS_NOT_FOUND) {
        error_format(err, HTTP_STATUS_NOT_FOUND,
                     "this cluster does not serve resource.k8s.io/v1, which says who holds which card");
        return error_mend(err, "for nodes that serve the device plugin API, see kubectl describe nodes");
    }
    error_format(err, failure->code, "%s", failure->message);
    if (failure->code == HTTP_STATUS_FORBIDDEN)
        return error_mend(err,
                          "ask an admin for the right to list and watch resourceslices and resourceclaims");
    return -1;
}

struct fleet rolls_to_fleet(struct rolls *rolls)
{
    struct gathering *of = rolls->of;

    return fleet_make((struct census){TAKE(of[ROLL_RESOURCE_SLICES].items), TAKE(of[ROLL_CLAIMS].items),
                                      TAKE(of[ROLL_NODES].items), TAKE(of[ROLL_WAITING_PODS].items)});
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

int session_get_node(const struct session *session, const char *name, json_t **out, struct error *err)
{
    CLEANUP_FREE char *path = kube_path("/api/v1/nodes/%s", name), *clean = one_line(name);

    if (kube_call_now(session->kube, KUBE_GET, path, NULL, out, err) == 0)
        return 0;
    if (err->code != HTTP_STATUS_NOT_FOUND)
        return -1;
    error_format(err, HTTP_STATUS_NOT_FOUND, "the cluster has no node \"%s\"", clean);
    return error_mend(err, "give --node one of the names that kubectl get nodes lists");
}
