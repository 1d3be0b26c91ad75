#include "mps/limit_hook.h"

#include "base/channel.h"
#include "base/file.h"
#include "base/log.h"
#include "base/socket.h"
#include "gpu/cgroup.h"
#include "gpu/limit_request.h"

#include <limits.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#define CONFIG_LIMIT (16 << 20)
#define DEADLINE_MS 20000

/* A member of a group has its own size in its environment. That can lower the limit, and never raise it. */
static uint64_t lowered_by_environment(const char *bundle, uint64_t mib)
{
    CLEANUP_FREE char *path = path_join(bundle, "config.json");
    CLEANUP(text_clear) struct text text = {0};
    json_auto_t *config = NULL;
    uint64_t own = mib, found;
    ERROR(err);

    if (file_read(path, CONFIG_LIMIT, &text, &err) < 0 ||
        json_parse(text.data, text.length, &config, &err) < 0)
        log_warning("cannot read the container's environment: %s", err.message);
    JSON_FOREACH(variable, json_at(config, "process.env")) {
        const char *value = json_is_string(variable)
                                ? after_prefix(json_string_value(variable), "GPUCARVE_MEMORY_MIB=")
                                : NULL;

        if (value && parse_unsigned(value, UINT32_MAX, &found) && found)
            own = found;
    }
    return MIN(own, mib);
}

/* A runtime that makes no cgroup of version 2 leaves the container in its own, which must get no limit. */
static char *own_cgroup_of(unsigned pid)
{
    CLEANUP_FREE char *its = cgroups_of_process(pid), *ours = cgroups_of_process((unsigned)getpid());
    CLEANUP_FREE char *cgroup = cgroup_in_text(its), *runtimes = cgroup_in_text(ours);

    return streq(cgroup, runtimes) ? NULL : TAKE(cgroup);
}

static void on_reply(UNUSED json_t *reply, const struct error *failure, void *loop)
{
    if (failure)
        log_warning("the container starts without its memory limit: %s", failure->message);
    event_base_loopbreak(loop);
}

/* The call has failed by then. */
static void on_closed(UNUSED struct channel *channel, UNUSED void *context)
{
}

static int ask_daemon(const char *run_dir, const struct limit_request *request, struct error *err)
{
    CLEANUP_FREE char *name = NULL, *path = limit_socket_path(run_dir);
    int fd;

    if (limit_request_write(run_dir, request, &name, err) < 0 || (fd = socket_connect(path, err)) < 0)
        return -1;

    CLEANUP(loop_freep) struct event_base *loop = loop_new();
    struct channel *channel = channel_new(loop, fd, &(struct channel_handlers){.closed = on_closed});

    channel_call(channel, json_build("{s:s}", "file", name), DEADLINE_MS, on_reply, loop);
    loop_run(loop);
    channel_free(channel);
    return 0;
}

int limit_hook_run(const char *run_dir, const strings *words, struct error *err)
{
    CLEANUP(limit_request_clear) struct limit_request request = {0};

    if (words->count != 3 || !is_plain_name(words->items[0]) || !is_plain_name(words->items[1]) ||
        !parse_unsigned(words->items[2], UINT32_MAX, &request.mib) || !request.mib)
        return error_set(err, "--limit-container takes a claim's UID, a card's UUID and a number of MiB");

    json_auto_t *state = json_loadf(stdin, JSON_DISABLE_EOF_CHECK, NULL);
    json_int_t pid = json_integer_at(state, "pid");
    ERROR(failure);

    if (pid <= 0 || pid > INT_MAX || !json_string_at(state, "bundle"))
        return error_set(err,
                         "standard input is not the state of a container, with its \"pid\" and \"bundle\"\n"
                         "  --limit-container is for the container runtime to run");
    request.claim = xstrdup(words->items[0]);
    request.card = xstrdup(words->items[1]);
    request.cgroup = own_cgroup_of((unsigned)pid);
    request.mib = lowered_by_environment(json_string_at(state, "bundle"), request.mib);
    if (ask_daemon(run_dir, &request, &failure) < 0)
        log_warning("the container starts without its memory limit: %s", failure.message);
    return 0;
}
