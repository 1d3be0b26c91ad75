#include "node/state/cdi_devices.h"

#include "cdi/spec.h"
#include "core/offer/memory_limit.h"
#include "gpu/mps.h"
#include "node/state/card_state.h"
#include "node/state/hook_files.h"

#include <inttypes.h>
#include <sys/param.h>

#define PIPE_DIR "/tmp/nvidia-mps"
/* A spec has a device with this suffix for each slice that gpucarve cut. No container gets it: it only
 * records who made the slice, in case the ledger is lost. */
#define CUT "-cut"

/* The sum of the pieces of one container. */
struct container_devices {
    strings devices;
    const struct piece *weakest; /* the least isolated */
    struct cap cap;
};

/* A group's claim may be allocated again, to another offer, while the kubelet still has the CDI name from
 * before. So that name does not contain the offer's. */
static const char *device_suffix(const struct grant *grant, const char *offer)
{
    return grant->group && streq(offer, grant->pieces.items[0].offer) ? "group" : offer;
}

char *cdi_device_id(const struct grant *grant, const char *offer)
{
    return xasprintf(CDI_CLAIM_KIND "=%s-%s", grant->uid, device_suffix(grant, offer));
}

bool cdi_has_whole_claim_device(const struct grant *grant)
{
    VEC_FOREACH(piece, &grant->pieces)
        if (piece->role == ROLE_WORK &&
            (grant->group || !streq(piece->request, grant->pieces.items[0].request)))
            return true;
    return false;
}

static const struct card *card_of(const struct node_state *node, const struct piece *piece)
{
    const struct card_state *state = node_find_card(node, piece->card);

    return state ? &state->record.card : NULL;
}

static unsigned isolation_rank(const struct piece *piece)
{
    return 2 * piece->sharing + piece->place.sliced;
}

/* A whole card's figure includes what the driver reserves. Those of a slice and of an MPS share do not. */
static struct cap usable_cap(const struct card *card, const struct piece *piece)
{
    struct cap cap = piece->cap;

    if (!piece->place.sliced && piece->sharing != SHARING_MPS)
        cap.memory_mib -= MIN(cap.memory_mib, card->reserved_mib);
    return cap;
}

/* Sums the pieces of one request, or of all if `request` is NULL. Shares of one device add up. */
static struct container_devices sum_pieces(const struct node_state *node, const struct grant *grant,
                                           const char *request)
{
    struct container_devices sum = {0};

    VEC_FOREACH(piece, &grant->pieces) {
        if (piece->role != ROLE_WORK || (request && !streq(piece->request, request)))
            continue;

        const struct card *card = card_of(node, piece);
        bool new_device = strings_add_once(&sum.devices, place_uuid(card, &piece->place));
        struct cap cap = usable_cap(card, piece);

        if (!sum.weakest) {
            sum.cap = cap;
        } else if (!new_device && piece->sharing == SHARING_MPS) {
            sum.cap.memory_mib += cap.memory_mib;
            sum.cap.compute_percent = MIN(100, sum.cap.compute_percent + cap.compute_percent);
        } else {
            sum.cap.memory_mib = MIN(sum.cap.memory_mib, cap.memory_mib);
        }
        if (!sum.weakest || isolation_rank(piece) > isolation_rank(sum.weakest))
            sum.weakest = piece;
    }
    return sum;
}

static enum memory_limit limit_of(const struct node_state *node, const struct grant *grant,
                                  const struct piece *piece)
{
    return memory_limit_of(card_of(node, piece), piece->place.sliced, piece->sharing,
                           node->hook.ready && piece_has_size(grant, piece));
}

static void edit_limit(json_t *edits, const struct node_state *node, const struct grant *grant,
                       const struct piece *piece, uint64_t mib)
{
    enum memory_limit limit = limit_of(node, grant, piece);
    CLEANUP(strings_clear) strings command = hook_command(node->env->options, grant->uid, piece->card, mib);

    cdi_edit_env(edits, "GPUCARVE_MEMORY_LIMIT", "%s", memory_limit_words[limit]);
    if (limit == LIMIT_CONTAINER && mib)
        cdi_edit_runtime_hook(edits, &command);
}

/* A variable from a CDI spec replaces the pod's own. So `limits` is false for a member of a group, which sets
 * its own MPS limits. */
static void edit_environment(json_t *edits, const struct node_state *node, const struct grant *grant,
                             const char *request, bool limits)
{
    struct container_devices sum = sum_pieces(node, grant, request);
    CLEANUP_FREE char *devices = strings_join(&sum.devices, ",");
    const struct piece *piece = sum.weakest;

    strings_clear(&sum.devices);
    if (!piece)
        return;
    cdi_edit_env(edits, "GPUCARVE_DEVICES", "%s", devices);
    cdi_edit_env(edits, "GPUCARVE_ISOLATION", "%s", piece_isolation(piece));
    edit_limit(edits, node, grant, piece, sum.cap.memory_mib);
    if (!limits)
        return;
    if (sum.cap.memory_mib)
        cdi_edit_env(edits, "GPUCARVE_MEMORY_MIB", "%" PRIu64, sum.cap.memory_mib);
    /* The limit is keyed by ordinal, because CUDA accepts one that is keyed by UUID and then ignores it. */
    if (piece->sharing == SHARING_MPS && sum.cap.memory_mib)
        cdi_edit_env(edits, "CUDA_MPS_PINNED_DEVICE_MEM_LIMIT", "0=%" PRIu64 "M", sum.cap.memory_mib);
    if (piece->sharing == SHARING_MPS && sum.cap.compute_percent)
        cdi_edit_env(edits, "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE", "%u", sum.cap.compute_percent);
}

static void edit_work(json_t *edits, const struct node_state *node, const struct driver_files *files,
                      const struct piece *piece)
{
    const struct card *card = card_of(node, piece);

    if (piece->place.sliced) {
        const struct slice *slice = card_slice(card, piece->place.profile_id, piece->place.start);

        cdi_edit_slice(edits, files, card, slice, slice->instances.items);
    } else {
        cdi_edit_card(edits, files, card);
        cdi_edit_graphics(edits, files, card);
    }
    if (piece->sharing != SHARING_MPS)
        return;

    CLEANUP_FREE char *pipes = mps_pipe_dir(node->env->options->run_dir, place_uuid(card, &piece->place));
    CLEANUP_FREE char *shm = mps_shm_dir(node->env->options->run_dir, place_uuid(card, &piece->place));

    cdi_edit_mount(edits, pipes, PIPE_DIR, MOUNT_WRITABLE);
    cdi_edit_mount(edits, shm, "/dev/shm", MOUNT_WRITABLE);
    cdi_edit_env(edits, "CUDA_MPS_PIPE_DIRECTORY", PIPE_DIR);
}

static void edit_admin(json_t *edits, const struct node_state *node, const struct driver_files *files,
                       const struct piece *piece)
{
    CLEANUP(text_clear) struct text devices = {0};

    VEC_FOREACH(state, &node->cards) {
        const struct card_record *record = &(*state)->record;

        if (!record->config.excluded && (!piece->card || streq(piece->card, record->card.uuid))) {
            cdi_edit_card(edits, files, &record->card);
            text_join(&devices, ",", "%s", record->card.uuid);
        }
    }
    cdi_edit_mig_access(edits, files, piece->role == ROLE_MANAGEMENT);
    cdi_edit_env(edits, "GPUCARVE_DEVICES", "%s", devices.data ? devices.data : "");
}

static json_t *add_device(json_t *spec, const struct grant *grant, const char *offer)
{
    CLEANUP_FREE char *name = xasprintf("%s-%s", grant->uid, device_suffix(grant, offer));

    /* With adminAccess, two requests may get one device. */
    JSON_FOREACH(device, json_at(spec, "devices"))
        if (streq(json_string_at(device, "name"), name))
            return NULL;
    return cdi_spec_add_device(spec, name);
}

static void note_cut(json_t *spec, const struct grant *grant, const struct piece *piece)
{
    CLEANUP_FREE char *name = xasprintf("%s" CUT, piece->offer);

    if (piece->place.sliced && !piece->foreign)
        cdi_edit_env(add_device(spec, grant, name), "GPUCARVE_ISOLATION", "%s", piece_isolation(piece));
}

void cdi_add_devices(json_t *spec, const struct node_state *node, const struct driver_files *files,
                     const struct grant *grant)
{
    VEC_FOREACH(piece, &grant->pieces) {
        json_t *edits = add_device(spec, grant, piece->offer);

        if (edits && piece->role == ROLE_WORK) {
            edit_work(edits, node, files, piece);
            edit_environment(edits, node, grant, piece->request, !grant->group);
            note_cut(spec, grant, piece);
        } else if (edits) {
            edit_admin(edits, node, files, piece);
        }
    }
    if (cdi_has_whole_claim_device(grant))
        edit_environment(add_device(spec, grant, CDI_WHOLE_CLAIM), node, grant, NULL, true);
}

json_t *cdi_device_inputs(const struct node_state *node, const struct grant *grant)
{
    CLEANUP(text_clear) struct text inputs = {0};

    VEC_FOREACH(piece, &grant->pieces) {
        const struct card *card = card_of(node, piece);

        if (piece->role != ROLE_WORK) {
            VEC_FOREACH(state, &node->cards)
                text_add(&inputs, "%u:%d ", (*state)->record.card.minor, (*state)->record.config.excluded);
            continue;
        }
        if (!card || !place_uuid(card, &piece->place))
            return NULL;

        const struct slice *slice =
            piece->place.sliced ? card_slice(card, piece->place.profile_id, piece->place.start) : NULL;

        text_add(&inputs, "%s %u %s ", place_uuid(card, &piece->place), card->minor,
                 memory_limit_words[limit_of(node, grant, piece)]);
        if (slice)
            text_add(&inputs, "%u/%u ", slice->id, slice->instances.items[0].id);
    }
    return json_string(inputs.data ? inputs.data : "");
}

bool cdi_spec_marks_as_cut(const char *spec, const struct grant *grant, const struct piece *piece)
{
    CLEANUP_FREE char *name = xasprintf("\"%s-%s" CUT "\"", grant->uid, piece->offer);

    return strstr(spec, name);
}
