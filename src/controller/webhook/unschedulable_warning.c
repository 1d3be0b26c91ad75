#include "controller/webhook/unschedulable_warning.h"

#include "core/cluster/trimmed_objects.h"
#include "core/cluster/unschedulable.h"
#include "kube/informer.h"

/* However often offers change, the fleet is made anew for at most this part of the time. */
#define PAUSE_PER_WORK 50
#define VERDICTS_MAX 256

struct foresight {
    struct informer *resource_slices;
    struct snapshot snapshot;
    bool stale;
    int64_t not_before_us;
    json_t *verdicts; /* by the digest of a record: its warning, or null */
};

static void on_change(void *context)
{
    struct foresight *foresight = context;

    foresight->stale = true;
}

struct foresight *foresight_new(struct kube *kube)
{
    struct foresight *foresight = NEW(struct foresight, .verdicts = json_object());
    const struct informer_handlers handlers = {
        .keep = trim_resource_slice, .changed = on_change, .context = foresight};

    foresight->resource_slices = informer_new(kube, RESOURCE_SLICES_PATH, &handlers);
    return foresight;
}

void foresight_free(struct foresight *foresight)
{
    if (!foresight)
        return;
    informer_free(foresight->resource_slices);
    snapshot_clear(&foresight->snapshot);
    json_decref(foresight->verdicts);
    free(foresight);
}

static void catch_up(struct foresight *foresight)
{
    int64_t start = now_us();

    if (!foresight->stale || start < foresight->not_before_us)
        return;

    json_auto_t *digests = objects_in_order(informer_objects(foresight->resource_slices));

    /* Most changes are only to how much room is left, which the digests leave out. */
    if (!json_equal(digests, foresight->snapshot.objects.resource_slices)) {
        snapshot_clear(&foresight->snapshot);
        foresight->snapshot = snapshot_make((struct snapshot_objects){.resource_slices = TAKE(digests)});
        json_object_clear(foresight->verdicts);
    }
    foresight->stale = false;
    foresight->not_before_us = now_us() + PAUSE_PER_WORK * (now_us() - start);
}

static json_t *judge(const struct snapshot *snapshot, const struct pod_request *pod_request)
{
    CLEANUP(ask_clear) struct ask ask = ask_of(pod_request);
    CLEANUP_FREE char *reason = why_unschedulable(snapshot, &ask);

    if (!reason)
        return json_null();

    CLEANUP_FREE char *asked = format_ask(&ask);
    CLEANUP_FREE char *warning =
        xasprintf("the pod asks for %s; %s. It will wait for a node that can serve it", asked, reason);
    return json_printable(warning);
}

void foresight_warn(struct foresight *foresight, const struct pod_request *pod_request, strings *warnings)
{
    if (!pod_request->containers.count)
        return;

    CLEANUP_FREE char *printed = pod_request_print(pod_request);
    json_auto_t *digest = json_digest_printed(printed);
    const char *key = json_string_value(digest);

    catch_up(foresight);
    if (!json_object_get(foresight->verdicts, key)) {
        if (json_object_size(foresight->verdicts) == VERDICTS_MAX)
            json_object_clear(foresight->verdicts);
        json_object_set_new(foresight->verdicts, key, judge(&foresight->snapshot, pod_request));
    }

    const char *warning = json_string_value(json_object_get(foresight->verdicts, key));

    if (warning)
        strings_add(warnings, "%s", warning);
}
