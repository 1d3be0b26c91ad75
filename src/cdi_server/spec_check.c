#include "cdi_server/spec_check.h"

#include "cdi_server/nvidiactl_watch.h"
#include "gpu/discover_blocking.h"
#include "gpu/mig_mode_check.h"
#include "gpu/protocol.h"

/* How long to wait for a killed worker to close the driver. One that is stuck in the kernel never does. */
#define WORKER_EXIT_DEADLINE_MS 1000
/* The least time between two MIG mode checks that no reader is waiting for. */
#define MODE_CHECK_PAUSE_MS 500

struct spec_checker {
    struct event_base *loop;
    const struct spec_source *source;
    struct gpu *gpu;
    struct mig_mode_check *mode_check;
    struct nvidiactl_watch *nvidiactl;
    int64_t mode_checked_ms;
    struct timer *parting;
    int64_t parting_ends_ms;
    spec_checker_done_fn *done;
    void *context;

    /* The results of the last discovery. The fingerprint was taken as it began. */
    char *fingerprint;
    struct inventory inventory;
    struct driver_files files;
    struct spec_check_result result;
    bool cacheable; /* it had no problem, and the fingerprint covers all that it found */
};

static char *fingerprint_now(const struct spec_checker *checker)
{
    CLEANUP_FREE char *driver = driver_root_fingerprint(checker->source->root.path);
    CLEANUP_FREE char *slices = driver_root_slices_fingerprint(checker->source->root.path);

    return xasprintf("%s%s", driver, slices);
}

bool spec_checker_sees_change(const struct spec_checker *checker)
{
    CLEANUP_FREE char *fingerprint = fingerprint_now(checker);

    return !streq(fingerprint, checker->fingerprint) ||
           (checker->files.fingerprint && !driver_files_current(&checker->source->root, &checker->files));
}

static bool driver_is_persistent(const struct spec_checker *checker)
{
    VEC_FOREACH(mount, &checker->files.mounts)
        if (has_suffix(mount->container_path, "/nvidia-persistenced/socket"))
            return true;
    return false;
}

/* /dev/nvidiactl is also closed just before the driver is unloaded, and a MIG mode check would then block
 * the unload. While nvidia-persistenced runs there can be no unload, and the cards are awake, so a check
 * is harmless. */
bool spec_checker_suspects_switch(struct spec_checker *checker)
{
    return now_ms() - checker->mode_checked_ms >= MODE_CHECK_PAUSE_MS &&
           nvidiactl_watch_saw_close(checker->nvidiactl) && checker->cacheable &&
           driver_is_persistent(checker);
}

static void forget(struct spec_checker *checker)
{
    inventory_clear(&checker->inventory);
    driver_files_clear(&checker->files);
    free(checker->result.spec);
    strings_clear(&checker->result.problems);
    error_clear(&checker->result.failure);
    checker->result = (struct spec_check_result){0};
}

static void render(struct spec_checker *checker)
{
    const struct inventory *inventory = &checker->inventory;
    struct spec_check_result *result = &checker->result;

    if (spec_find_files(checker->source, inventory->driver_version, &checker->files, &result->failure) < 0)
        return;
    result->driver_version = inventory->driver_version;
    result->spec = spec_render(checker->source, inventory, &checker->files, &result->problems);
}

/* Waits for the worker to end first, because whoever has read the spec may unload the driver next. */
static void finish_after_worker(void *context)
{
    struct spec_checker *checker = context;

    if (gpu_holds_driver(checker->gpu) && now_ms() < checker->parting_ends_ms)
        timer_set(checker->parting, 1);
    else
        checker->done(&checker->result, checker->context);
}

static void on_discovered(struct inventory *inventory, const struct error *failure, void *context)
{
    struct spec_checker *checker = context;
    bool was_cacheable = checker->cacheable;

    if (!checker->done)
        return;
    gpu_release(checker->gpu);
    forget(checker);
    if (failure) {
        error_format(&checker->result.failure, failure->code, "%s", failure->message);
    } else {
        checker->inventory = TAKE(*inventory);
        render(checker);
    }

    bool complete = checker->result.spec && !checker->result.problems.count;

    checker->cacheable = complete && slices_fingerprint_covers(checker->fingerprint, &checker->inventory);
    /* Discovery saw a slice that was created after the fingerprint was taken. If that slice is destroyed
     * again, the fingerprint will match although the spec is wrong. */
    if (complete && was_cacheable && !checker->cacheable)
        free(TAKE(checker->fingerprint));
    checker->parting_ends_ms = now_ms() + WORKER_EXIT_DEADLINE_MS;
    finish_after_worker(checker);
}

static void discover(struct spec_checker *checker)
{
    ERROR(unloaded);

    free(checker->fingerprint);
    checker->fingerprint = fingerprint_now(checker);
    /* Starting NVML would load the kernel module again, while someone may be replacing it. */
    if (driver_root_loaded(checker->source->root.path)) {
        gpu_discover(checker->gpu, on_discovered, checker);
    } else {
        if (driver_root_refuse_wsl(checker->source->root.path, &unloaded) == 0)
            error_format(&unloaded, GPU_NO_DRIVER, "NVIDIA's kernel module is not loaded");
        on_discovered(NULL, &unloaded, checker);
    }
}

static void on_modes_checked(bool same, void *context)
{
    struct spec_checker *checker = context;

    /* Our own close of /dev/nvidiactl is ignored. A discovery takes long enough to hide another process's
     * close, so one MIG mode check follows it. */
    nvidiactl_watch_saw_close(checker->nvidiactl);
    checker->mode_checked_ms = now_ms();
    if (same)
        checker->done(&checker->result, checker->context);
    else
        discover(checker);
}

void spec_checker_check(struct spec_checker *checker)
{
    if (checker->cacheable && !spec_checker_sees_change(checker))
        mig_mode_check_run(checker->mode_check, &checker->inventory);
    else
        discover(checker);
}

struct spec_checker *spec_checker_new(struct event_base *loop, const struct spec_source *source,
                                      spec_checker_done_fn *done, void *context)
{
    struct spec_checker *checker =
        NEW(struct spec_checker, .loop = loop, .source = source, .done = done, .context = context);

    checker->gpu = gpu_new(loop, source->root.path, NULL);
    checker->mode_check =
        mig_mode_check_new(loop, source->root.path, nvml_deadline_ms(), on_modes_checked, checker);
    checker->nvidiactl = nvidiactl_watch_new(source->root.path);
    checker->parting = timer_new(loop, finish_after_worker, checker);
    return checker;
}

void spec_checker_free(struct spec_checker *checker)
{
    mig_mode_check_free(checker->mode_check);
    nvidiactl_watch_free(checker->nvidiactl);
    timer_free(checker->parting);
    checker->done = NULL; /* an open discovery is about to fail */
    gpu_finish(checker->gpu, checker->loop);
    forget(checker);
    free(checker->fingerprint);
    free(checker);
}
