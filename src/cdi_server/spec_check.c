#include "cdi_server/spec_check.h"

#include "cdi_server/nvidiactl_watch.h"
#include "gpu/discover_blocking.h"
#include "gpu/mig_mode_check.h"
#include "gpu/protocol.h"

/* For a killed worker to let go of the driver. One that is stuck in the kernel never does. */
#define PARTING_DEADLINE_MS 1000
/* From a glance to the next that no reader waits for. */
#define GLANCE_PAUSE_MS 500

struct checker {
    struct event_base *loop;
    const struct spec_source *source;
    struct gpu *gpu;
    struct glance *glance;
    struct visits *visits;
    int64_t glanced_ms;
    struct timer *parting;
    int64_t parting_ends_ms;
    checker_done_fn *done;
    void *context;

    /* Of the last discovery. The stamp was taken as it began. */
    char *stamp;
    struct inventory inventory;
    struct driver_files files;
    struct finding finding;
    bool vouched; /* it had no problem, and the stamp covers all that it found */
};

static char *stamp_now(const struct checker *checker)
{
    CLEANUP_FREE char *driver = driver_root_stamp(checker->source->root.path);
    CLEANUP_FREE char *slices = driver_root_slices_stamp(checker->source->root.path);

    return xasprintf("%s%s", driver, slices);
}

bool checker_sees_change(const struct checker *checker)
{
    CLEANUP_FREE char *stamp = stamp_now(checker);

    return !streq(stamp, checker->stamp) ||
           (checker->files.stamp && !driver_files_current(&checker->source->root, &checker->files));
}

static bool driver_is_persistent(const struct checker *checker)
{
    VEC_FOREACH(mount, &checker->files.mounts)
        if (has_suffix(mount->container_path, "/nvidia-persistenced/socket"))
            return true;
    return false;
}

/* A visit also ends just before an unload, which a glance would then block. While nvidia-persistenced runs
 * there can be no unload, and the cards are awake. */
bool checker_suspects_switch(struct checker *checker)
{
    return now_ms() - checker->glanced_ms >= GLANCE_PAUSE_MS && visits_take(checker->visits) &&
           checker->vouched && driver_is_persistent(checker);
}

static void forget(struct checker *checker)
{
    inventory_clear(&checker->inventory);
    driver_files_clear(&checker->files);
    free(checker->finding.spec);
    strings_clear(&checker->finding.problems);
    error_clear(&checker->finding.failure);
    checker->finding = (struct finding){0};
}

static void render(struct checker *checker)
{
    const struct inventory *inventory = &checker->inventory;
    struct finding *finding = &checker->finding;

    if (spec_find_files(checker->source, inventory->driver_version, &checker->files, &finding->failure) < 0)
        return;
    finding->driver_version = inventory->driver_version;
    finding->spec = spec_render(checker->source, inventory, &checker->files, &finding->problems);
}

/* Whoever has read the spec may go straight on to unload the driver. */
static void finish_after_worker(void *context)
{
    struct checker *checker = context;

    if (gpu_holds_driver(checker->gpu) && now_ms() < checker->parting_ends_ms)
        timer_set(checker->parting, 1);
    else
        checker->done(&checker->finding, checker->context);
}

static void on_discovered(struct inventory *inventory, const struct error *failure, void *context)
{
    struct checker *checker = context;
    bool was_vouched = checker->vouched;

    if (!checker->done)
        return;
    gpu_release(checker->gpu);
    forget(checker);
    if (failure) {
        error_format(&checker->finding.failure, failure->code, "%s", failure->message);
    } else {
        checker->inventory = TAKE(*inventory);
        render(checker);
    }

    bool sound = checker->finding.spec && !checker->finding.problems.count;

    checker->vouched = sound && slices_stamp_covers(checker->stamp, &checker->inventory);
    /* It met a slice that is newer than the stamp. If that goes again, the stamp will be as it was. */
    if (sound && was_vouched && !checker->vouched)
        free(TAKE(checker->stamp));
    checker->parting_ends_ms = now_ms() + PARTING_DEADLINE_MS;
    finish_after_worker(checker);
}

static void discover(struct checker *checker)
{
    ERROR(unloaded);

    free(checker->stamp);
    checker->stamp = stamp_now(checker);
    /* NVML would load the module again, behind the back of whoever is replacing it. */
    if (driver_root_loaded(checker->source->root.path)) {
        gpu_discover(checker->gpu, on_discovered, checker);
    } else {
        if (driver_root_refuse_wsl(checker->source->root.path, &unloaded) == 0)
            error_format(&unloaded, GPU_NO_DRIVER, "NVIDIA's kernel module is not loaded");
        on_discovered(NULL, &unloaded, checker);
    }
}

static void on_glanced(bool same, void *context)
{
    struct checker *checker = context;

    /* Its own visit is no news. That of a discovery, which is long enough to hide another, earns one glance.
     */
    visits_take(checker->visits);
    checker->glanced_ms = now_ms();
    if (same)
        checker->done(&checker->finding, checker->context);
    else
        discover(checker);
}

void checker_check(struct checker *checker)
{
    if (checker->vouched && !checker_sees_change(checker))
        glance_take(checker->glance, &checker->inventory);
    else
        discover(checker);
}

struct checker *checker_new(struct event_base *loop, const struct spec_source *source, checker_done_fn *done,
                            void *context)
{
    struct checker *checker =
        NEW(struct checker, .loop = loop, .source = source, .done = done, .context = context);

    checker->gpu = gpu_new(loop, source->root.path, NULL);
    checker->glance = glance_new(loop, source->root.path, nvml_deadline_ms(), on_glanced, checker);
    checker->visits = visits_new(source->root.path);
    checker->parting = timer_new(loop, finish_after_worker, checker);
    return checker;
}

void checker_free(struct checker *checker)
{
    glance_free(checker->glance);
    visits_free(checker->visits);
    timer_free(checker->parting);
    checker->done = NULL; /* an open discovery is about to fail */
    gpu_finish(checker->gpu, checker->loop);
    forget(checker);
    free(checker->stamp);
    free(checker);
}
