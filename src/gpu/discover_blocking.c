#include "gpu/discover_blocking.h"

#include "gpu/driver_root.h"

#define EXIT_WAIT_MS 1000

struct discovery_result {
    struct inventory *inventory;
    struct error *err;
    bool done, failed;
};

static void on_discovered(struct inventory *inventory, const struct error *failure, void *context)
{
    struct discovery_result *result = context;

    result->done = true;
    result->failed = failure;
    if (failure)
        error_format(result->err, failure->code, "%s", failure->message);
    else
        *result->inventory = TAKE(*inventory);
}

int gpu_discover_blocking(const char *driver_root, struct inventory *out, struct error *err)
{
    CLEANUP(loop_freep) struct event_base *loop = loop_new();
    struct gpu *gpu = gpu_new(loop, driver_root, NULL);
    struct discovery_result result = {.inventory = out, .err = err};

    gpu_discover(gpu, on_discovered, &result);
    while (!result.done)
        event_base_loop(loop, EVLOOP_ONCE);
    gpu_finish(gpu, loop);
    if (!result.failed)
        out->lacks_mps = !driver_root_has_mps(driver_root);
    return result.failed ? -1 : 0;
}

static void set_flag(void *flag)
{
    *(bool *)flag = true;
}

void gpu_finish(struct gpu *gpu, struct event_base *loop)
{
    bool late = false;
    struct timer *timer = timer_new(loop, set_flag, &late);

    gpu_release(gpu);
    timer_set(timer, EXIT_WAIT_MS);
    while (gpu_holds_driver(gpu) && !late)
        event_base_loop(loop, EVLOOP_ONCE);
    timer_free(timer);
    gpu_free(gpu);
}
