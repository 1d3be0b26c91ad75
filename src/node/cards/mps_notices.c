#include "node/cards/mps_notices.h"

#include "base/quantity.h"
#include "gpu/mps.h"

#include <sys/sysinfo.h>

#define SHM_DIR "/dev/shm"

static bool uses_gpu(const json_t *container)
{
    const char *name;
    json_t *amount;

    json_object_foreach(json_at(container, "resources.limits"), name, amount)
        if (after_prefix(name, "nvidia.com/"))
            return true;
    return json_array_size(json_at(container, "resources.claims")) > 0;
}

/* The name of a volume that a container with a GPU mounts on /dev/shm, or NULL. */
static const char *shm_volume(const json_t *containers)
{
    JSON_FOREACH(container, (json_t *)containers)
        JSON_FOREACH(mount, json_at(container, "volumeMounts")) {
            const char *rest = after_prefix(json_string_at(mount, "mountPath"), SHM_DIR);

            if (rest && !rest[strspn(rest, "/")] && uses_gpu(container))
                return json_string_at(mount, "name");
        }
    return NULL;
}

/* An MPS server and its clients must have one /dev/shm, so the CDI spec mounts the server's over the
 * pod's. */
static void on_pod(json_t *pod, UNUSED const struct error *failure, void *context)
{
    const struct node_state *node = context;
    const char *volume = shm_volume(json_at(pod, "spec.containers"));
    struct sysinfo machine;

    if ((!volume && !(volume = shm_volume(json_at(pod, "spec.initContainers")))) || sysinfo(&machine) < 0)
        return;

    /* The default size of a tmpfs. */
    CLEANUP_FREE char *size = quantity_from_mib((uint64_t)machine.totalram * machine.mem_unit / 2 / MIB);
    CLEANUP_FREE char *message = xasprintf(
        "Under MPS, " SHM_DIR " is that of the MPS server, and not the volume \"%s\". It holds %s, and "
        "the other pods on this device share it. To keep the volume, ask for hardware isolation with "
        "the annotation gpucarve.io/isolation: hardware",
        volume, size);
    struct event_subject subject = {"Pod", json_string_at(pod, "metadata.namespace"),
                                    json_string_at(pod, "metadata.name"),
                                    json_string_at(pod, "metadata.uid")};

    kube_event(node->env->kube, node->env->options->name, &subject, true, "SharedMemoryReplaced", message);
}

/* Whether pods other than the grant's first may use the piece's MPS server. */
static bool has_neighbours(const struct node_state *node, const struct grant *grant,
                           const struct piece *piece)
{
    VEC_FOREACH(other, &node->grants.list)
        VEC_FOREACH(beside, &(*other)->pieces)
            if (*other != grant && streq(beside->card, piece->card) &&
                place_equal(&beside->place, &piece->place))
                return true;
    return grant->group;
}

void mps_notify_pods(struct node_state *node, const struct grant *grant)
{
    const struct piece *share = NULL;

    VEC_FOREACH(piece, &grant->pieces)
        if (piece->sharing == SHARING_MPS)
            share = piece;
    if (!share)
        return;
    if (mps_is_single_user(node->env->mps) && has_neighbours(node, grant, share))
        node_notify_pods(
            node->env, grant, true, "MPSSingleUser",
            "This driver's MPS serves one user at a time: a CUDA process waits for as long as one with "
            "another UID uses the device. Run the pods that share it with one UID, or upgrade to driver "
            "555 or later");
    VEC_FOREACH(pod, &grant->pods) {
        CLEANUP_FREE char *path = kube_path("/api/v1/namespaces/%s/pods/%s", grant->namespace, pod->name);

        kube_call(node->env->kube, KUBE_GET, path, NULL, on_pod, node);
    }
}
