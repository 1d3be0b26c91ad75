#include "node/state/cdi_specs.h"

#include "base/file.h"
#include "base/log.h"
#include "cdi/spec.h"
#include "gpu/device_nodes.h"
#include "gpu/driver_search.h"
#include "gpu/mps.h"
#include "node/cards/card_reconciler.h"
#include "node/state/store.h"

#include <inttypes.h>
#include <sys/param.h>

#define KIND "k8s.gpu.nvidia.com/claim"
#define PREFIX "gpucarve-claim-"
#define SUFFIX ".json"
#define PIPE_DIR "/tmp/nvidia-mps"
/* Ends the name of a device that no container gets. It is there to say that gpucarve cut that offer's slice.
 */
#define CUT "-cut"
#define SPEC_LIMIT (16 << 20)

struct cdi_specs {
    struct node *node;
    struct driver_files files;
    unsigned policy_gpudirect;
    char *common;    /* the text of a spec for those files, up to its devices */
    json_t *written; /* by UID, what each spec was made from */
};

/* What the pieces of one container come to. */
struct container_devices {
    strings devices;
    const struct piece *weakest; /* the least isolated */
    struct cap cap;
};

int cdi_specs_new(struct node *node, struct cdi_specs **out, struct error *err)
{
    if (directory_make(node->options->cdi_dir, 0755, err) < 0)
        return -1;
    remove_temporary_files(node->options->cdi_dir, PREFIX);
    *out = NEW(struct cdi_specs, .node = node, .written = json_object());
    return 0;
}

void cdi_specs_free(struct cdi_specs *specs)
{
    if (!specs)
        return;
    driver_files_clear(&specs->files);
    json_decref(specs->written);
    free(specs->common);
    free(specs);
}

/* A group's claim may be allocated anew while the kubelet still has the name from before. */
static const char *device_suffix(const struct grant *grant, const char *offer)
{
    return grant->group && streq(offer, grant->pieces.items[0].offer) ? "group" : offer;
}

char *cdi_device_id(const struct grant *grant, const char *offer)
{
    return xasprintf(KIND "=%s-%s", grant->uid, device_suffix(grant, offer));
}

bool cdi_has_whole_claim_device(const struct grant *grant)
{
    VEC_FOREACH(piece, &grant->pieces)
        if (piece->role == ROLE_WORK &&
            (grant->group || !streq(piece->request, grant->pieces.items[0].request)))
            return true;
    return false;
}

static const struct card *card_of(const struct cdi_specs *specs, const struct piece *piece)
{
    const struct card_state *state = node_find_card(specs->node, piece->card);

    return state ? &state->record.card : NULL;
}

static unsigned weakness(const struct piece *piece)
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

/* Of one request, or with NULL of all. Shares of one device add up. */
static struct container_devices sum_pieces(const struct cdi_specs *specs, const struct grant *grant,
                                           const char *request)
{
    struct container_devices sum = {0};

    VEC_FOREACH(piece, &grant->pieces) {
        if (piece->role != ROLE_WORK || (request && !streq(piece->request, request)))
            continue;

        const struct card *card = card_of(specs, piece);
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
        if (!sum.weakest || weakness(piece) > weakness(sum.weakest))
            sum.weakest = piece;
    }
    return sum;
}

/* A value from a spec replaces the pod's own, so `limits` is off for a member of a group that brings its own.
 */
static void edit_environment(json_t *edits, const struct cdi_specs *specs, const struct grant *grant,
                             const char *request, bool limits)
{
    struct container_devices sum = sum_pieces(specs, grant, request);
    CLEANUP_FREE char *devices = strings_join(&sum.devices, ",");
    const struct piece *piece = sum.weakest;

    strings_clear(&sum.devices);
    if (!piece)
        return;
    cdi_edit_env(edits, "GPUCARVE_DEVICES", "%s", devices);
    cdi_edit_env(edits, "GPUCARVE_ISOLATION", "%s", piece_isolation(piece));
    if (!limits)
        return;
    if (sum.cap.memory_mib)
        cdi_edit_env(edits, "GPUCARVE_MEMORY_MIB", "%" PRIu64, sum.cap.memory_mib);
    /* By ordinal: a limit that is keyed by UUID is accepted, and ignored. */
    if (piece->sharing == SHARING_MPS && sum.cap.memory_mib)
        cdi_edit_env(edits, "CUDA_MPS_PINNED_DEVICE_MEM_LIMIT", "0=%" PRIu64 "M", sum.cap.memory_mib);
    if (piece->sharing == SHARING_MPS && sum.cap.compute_percent)
        cdi_edit_env(edits, "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE", "%u", sum.cap.compute_percent);
}

static void edit_work(json_t *edits, const struct cdi_specs *specs, const struct piece *piece)
{
    const struct card *card = card_of(specs, piece);

    if (piece->place.sliced) {
        const struct slice *slice = card_slice(card, piece->place.profile_id, piece->place.start);

        cdi_edit_slice(edits, &specs->files, card, slice, slice->instances.items);
    } else {
        cdi_edit_card(edits, &specs->files, card);
        cdi_edit_graphics(edits, &specs->files, card);
    }
    if (piece->sharing != SHARING_MPS)
        return;

    CLEANUP_FREE char *pipes = mps_pipe_dir(specs->node->options->run_dir, place_uuid(card, &piece->place));
    CLEANUP_FREE char *shm = mps_shm_dir(specs->node->options->run_dir, place_uuid(card, &piece->place));

    cdi_edit_mount(edits, pipes, PIPE_DIR, MOUNT_WRITABLE);
    cdi_edit_mount(edits, shm, "/dev/shm", MOUNT_WRITABLE);
    cdi_edit_env(edits, "CUDA_MPS_PIPE_DIRECTORY", PIPE_DIR);
}

static void edit_admin(json_t *edits, const struct cdi_specs *specs, const struct piece *piece)
{
    CLEANUP(text_clear) struct text devices = {0};

    VEC_FOREACH(state, &specs->node->cards) {
        const struct card_record *record = &(*state)->record;

        if (!record->config.excluded && (!piece->card || streq(piece->card, record->card.uuid))) {
            cdi_edit_card(edits, &specs->files, &record->card);
            text_join(&devices, ",", "%s", record->card.uuid);
        }
    }
    cdi_edit_mig_access(edits, &specs->files, piece->role == ROLE_MANAGEMENT);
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

static void add_devices(json_t *spec, const struct cdi_specs *specs, const struct grant *grant)
{
    VEC_FOREACH(piece, &grant->pieces) {
        json_t *edits = add_device(spec, grant, piece->offer);

        if (edits && piece->role == ROLE_WORK) {
            edit_work(edits, specs, piece);
            edit_environment(edits, specs, grant, piece->request, !grant->group);
            note_cut(spec, grant, piece);
        } else if (edits) {
            edit_admin(edits, specs, piece);
        }
    }
    if (cdi_has_whole_claim_device(grant))
        edit_environment(add_device(spec, grant, CDI_WHOLE_CLAIM), specs, grant, NULL, true);
}

/* Its dozens of mounts are most of the work of a prepare, and are the same in every spec. */
static char *print_common(const struct cdi_specs *specs)
{
    json_auto_t *spec = cdi_spec_new(KIND, &specs->files, specs->node->options->hook);

    json_object_del(spec, "devices");

    char *text = json_print(spec);

    *strrchr(text, '}') = '\0';
    return text;
}

int cdi_specs_find_driver_files(struct cdi_specs *specs, const char *version, struct error *err)
{
    const struct driver_root *root = &specs->node->options->root;
    unsigned gpudirect = specs->node->options->gpudirect | specs->policy_gpudirect;
    struct driver_files found = {0};

    if (streq(specs->files.version, version) && specs->files.gpudirect == gpudirect &&
        driver_files_current(root, &specs->files))
        return 0;
    load_uvm_if_missing(root->path);
    if (driver_files_find(root, version, gpudirect, &found, err) < 0)
        return -1;
    driver_files_clear(&specs->files);
    specs->files = found;
    free(specs->common);
    specs->common = print_common(specs);
    json_object_clear(specs->written);
    return 0;
}

void cdi_specs_set_gpudirect(struct cdi_specs *specs, unsigned from_policy)
{
    specs->policy_gpudirect = from_policy;
}

static int find_files(struct cdi_specs *specs, struct error *err)
{
    const struct node *node = specs->node;

    if (node->no_driver || !node->history.driver_version)
        return error_set(err, "there is no working driver: %s",
                         node->no_driver ? node->no_driver : "none was found yet");
    return cdi_specs_find_driver_files(specs, node->history.driver_version, err);
}

/* All that goes into a spec and can change, beside the driver's files. NULL if a piece is not there. */
static json_t *inputs_of(const struct cdi_specs *specs, const struct grant *grant)
{
    CLEANUP(text_clear) struct text inputs = {0};

    VEC_FOREACH(piece, &grant->pieces) {
        const struct card *card = card_of(specs, piece);

        if (piece->role != ROLE_WORK) {
            VEC_FOREACH(state, &specs->node->cards)
                text_add(&inputs, "%u:%d ", (*state)->record.card.minor, (*state)->record.config.excluded);
            continue;
        }
        if (!card || !place_uuid(card, &piece->place))
            return NULL;

        const struct slice *slice =
            piece->place.sliced ? card_slice(card, piece->place.profile_id, piece->place.start) : NULL;

        text_add(&inputs, "%s %u ", place_uuid(card, &piece->place), card->minor);
        if (slice)
            text_add(&inputs, "%u/%u ", slice->id, slice->instances.items[0].id);
    }
    return json_string(inputs.data ? inputs.data : "");
}

static char *path_of(const struct cdi_specs *specs, const char *uid)
{
    return xasprintf("%s/" PREFIX "%s" SUFFIX, specs->node->options->cdi_dir, uid);
}

static int write_spec(struct cdi_specs *specs, const struct grant *grant, struct error *err)
{
    CLEANUP_FREE char *path = path_of(specs, grant->uid);
    json_auto_t *inputs = inputs_of(specs, grant);
    bool exists = path_exists(path);

    if (!inputs)
        return error_set(err, "one of its pieces is not on its card");
    if (exists && json_equal(inputs, json_object_get(specs->written, grant->uid)))
        return 0;

    json_auto_t *spec = json_build("{s:[]}", "devices");
    CLEANUP(text_clear) struct text before = {0};
    ERROR(unreadable);

    add_devices(spec, specs, grant);

    CLEANUP_FREE char *devices = json_print(json_at(spec, "devices"));
    CLEANUP_FREE char *text = xasprintf("%s,\"devices\":%s}", specs->common, devices);

    if (exists)
        file_read(path, SPEC_LIMIT, &before, &unreadable);
    else if (directory_make(specs->node->options->cdi_dir, 0755, err) < 0)
        return -1;
    if (!streq(before.data, text) && file_replace(path, text, 0644, FILE_VOLATILE, err) < 0)
        return -1;
    json_object_set(specs->written, grant->uid, inputs);
    return 0;
}

int cdi_specs_write(struct cdi_specs *specs, const struct grant *grant, struct error *err)
{
    if (find_files(specs, err) < 0 || write_spec(specs, grant, err) < 0)
        return error_wrap(err, "cannot write the CDI spec");
    return 0;
}

void cdi_specs_read_ownership(const struct cdi_specs *specs, struct grant *grant)
{
    CLEANUP_FREE char *path = path_of(specs, grant->uid);
    CLEANUP(text_clear) struct text spec = {0};
    ERROR(unreadable);

    file_read(path, SPEC_LIMIT, &spec, &unreadable);
    VEC_FOREACH(piece, &grant->pieces) {
        CLEANUP_FREE char *name = xasprintf("\"%s-%s" CUT "\"", grant->uid, piece->offer);

        piece->foreign = piece->place.sliced && !(spec.data && strstr(spec.data, name));
    }
}

int cdi_specs_remove(struct cdi_specs *specs, const char *uid, struct error *err)
{
    CLEANUP_FREE char *path = path_of(specs, uid);

    json_object_del(specs->written, uid);
    return is_plain_name(uid) ? file_remove(path, err) : 0;
}

void cdi_specs_refresh(struct cdi_specs *specs)
{
    ERROR(err);

    if (!specs->node->grants.count || find_files(specs, &err) < 0)
        return;
    VEC_FOREACH(grant, &specs->node->grants) {
        json_auto_t *inputs = inputs_of(specs, *grant);

        if (inputs && write_spec(specs, *grant, &err) < 0)
            log_warning("cannot refresh the CDI spec of claim %s: %s", (*grant)->uid, err.message);
    }
}

strings cdi_specs_list(const struct cdi_specs *specs)
{
    CLEANUP(strings_clear) strings files = {0};
    strings uids = {0};
    ERROR(err);

    if (directory_list(specs->node->options->cdi_dir, &files, &err) < 0)
        log_error("%s", err.message);
    VEC_FOREACH(file, &files) {
        const char *rest = after_prefix(*file, PREFIX);

        if (rest && has_suffix(rest, SUFFIX))
            VEC_PUSH(&uids, xstrndup(rest, strlen(rest) - strlen(SUFFIX)));
    }
    return uids;
}
