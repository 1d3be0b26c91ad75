#include "cli/command.h"

#include "base/file.h"
#include "base/log.h"
#include "mps/limit_hook.h"
#include "mps/supervisor.h"

#include <unistd.h>

#define REAP_DEADLINE_MS 1000

static const char *driver_root = "/";
static const char *run_dir = "/run/gpucarve";
static strings limit;

/* Not by realpath, since a driver root may appear later, or be a link that an upgrade moves. */
static char *absolute(const char *path)
{
    CLEANUP_FREE char *here = *path == '/' ? NULL : get_current_dir_name();

    return here ? path_join(here, path) : xstrdup(path);
}

/* The only events left on the loop wait for children that have been killed. */
static void reap_children(struct event_base *loop)
{
    int64_t end_ms = now_ms() + REAP_DEADLINE_MS;

    while (event_base_loop(loop, EVLOOP_NONBLOCK) == 0 && now_ms() < end_ms)
        usleep(1000);
}

static int supervise(struct error *err)
{
    CLEANUP_FREE char *root = absolute(driver_root), *directory = NULL;
    CLEANUP(loop_freep) struct event_base *loop = loop_new();
    CLEANUP(supervisor_freep) struct supervisor *supervisor = NULL;

    if (directory_make(run_dir, 0755, err) < 0)
        return -1;
    if (!(directory = realpath(run_dir, NULL)))
        return error_errno(err, "cannot find %s", run_dir);
    /* A daemon's PATH lies below it. */
    if (strpbrk(directory, ":;$"))
        return error_set(err, "the run directory %s cannot be in a search path: it has one of \":;$\"",
                         directory);
    if (supervisor_new(loop, root, directory, &supervisor, err) < 0)
        return -1;
    log_info("supervising MPS in %s, with the driver in %s", directory, root);
    loop_run(loop);
    supervisor_free(TAKE(supervisor));
    reap_children(loop);
    return EXIT_SUCCESS;
}

static int run(UNUSED const strings *operands, struct error *err)
{
    return limit.count ? limit_hook_run(run_dir, &limit, err) : supervise(err);
}

const struct command mps_command = {
    .name = "mps",
    .summary = "Run the MPS control daemons that the node daemon asks for",
    .examples = "  gpucarve mps\n"
                "  gpucarve mps --driver-root /run/nvidia/driver\n",
    .options =
        (const struct cli_option[]){
            {"driver-root", "DIR", "Where the driver is installed", .text = &driver_root},
            {"run-dir", "DIR", "The node daemon's run directory", .text = &run_dir},
            {"limit-container", "CLAIM,CARD,MIB",
             "Only act as the runtime's hook, which has a container's memory limited", .list = &limit},
            LOG_FORMAT_OPTION,
            {0},
        },
    .run = run,
};
