#include "node/cards/container_limits.h"

#include "base/channel.h"
#include "base/file.h"
#include "base/log.h"
#include "base/socket.h"
#include "gpu/cgroup.h"
#include "gpu/gpu.h"
#include "gpu/limit_request.h"

#include <inttypes.h>

/* A call to the worker. */
struct attempt {
    struct container_limits *limits;
    char *name;
    struct limit_request request;
    struct channel *hook; /* that waits for it, or NULL */
    json_t *question;
};

struct container_limits {
    struct node_state *node;
    struct listener *listener;
    struct timer *sweep;
    VEC(struct channel *) hooks;
    VEC(struct attempt *) attempts;
    /* Both are names of requests. */
    strings set, refused;
    int64_t renew_at;
};

static void attempt_free(struct attempt *attempt)
{
    limit_request_clear(&attempt->request);
    json_decref(attempt->question);
    free(attempt->name);
    free(attempt);
}

static void report_refusal(const struct node_state *node, const struct limit_request *request,
                           const char *why)
{
    const struct grant *grant = grant_table_find(&node->grants, request->claim);
    CLEANUP_FREE char *cause = one_line(why);
    CLEANUP_FREE char *message = xasprintf("The memory limit of %" PRIu64
                                           " MiB binds each process, and not yet the whole container: %s",
                                           request->mib, cause);

    log_warning("claim %s: %s", request->claim, message);
    if (grant)
        node_notify_pods(node->env, grant, true, "GPUMemoryLimitNotSet", message);
}

static void finish(struct attempt *attempt, const struct error *failure)
{
    if (attempt->hook)
        channel_send(attempt->hook, channel_reply(attempt->question, NULL, failure));
    attempt_free(attempt);
}

static bool cgroup_exists(const struct node_state *node, const char *cgroup)
{
    CLEANUP_FREE char *mount = cgroup_mount(node->env->options->root.path);
    CLEANUP_FREE char *path = mount ? xasprintf("%s%s", mount, cgroup) : NULL;

    return path && path_exists(path);
}

static void on_limited(const struct error *failure, void *context)
{
    struct attempt *attempt = context;
    struct container_limits *limits = attempt->limits;

    VEC_FOREACH(open, &limits->attempts)
        if (*open == attempt) {
            VEC_REMOVE(&limits->attempts, open);
            break;
        }
    if (!failure) {
        strings_add_once(&limits->set, attempt->name);
        strings_remove(&limits->refused, attempt->name);
    } else if (attempt->hook && strings_add_once(&limits->refused, attempt->name)) {
        report_refusal(limits->node, &attempt->request, failure->message);
    } else if (failure->code == GPU_FAILED && cgroup_exists(limits->node, attempt->request.cgroup) &&
               strings_add_once(&limits->refused, attempt->name)) {
        log_warning("cannot set the memory limit of %s: %s", attempt->request.cgroup, failure->message);
    }
    finish(attempt, failure);
}

/* Fails if the request is of no more use. */
static int check_request(const struct attempt *attempt, struct error *err)
{
    const struct node_state *node = attempt->limits->node;
    const struct limit_request *request = &attempt->request;

    if (request->cgroup && cgroup_exists(node, request->cgroup))
        return 0;
    error_format(err, 0, "the node daemon finds no cgroup of version 2 that is the container's own");
    if (attempt->hook)
        report_refusal(node, request, err->message);
    return -1;
}

static void apply(struct container_limits *limits, const char *name, struct channel *hook, json_t *question)
{
    const struct node_env *env = limits->node->env;
    struct attempt *attempt = NEW(struct attempt, .limits = limits, .name = xstrdup(name), .hook = hook,
                                  .question = json_incref(question));
    const struct limit_request *request = &attempt->request;
    ERROR(err);
    ERROR(removal);

    strings_remove(&limits->set, name);
    if (limit_request_read(env->options->run_dir, name, &attempt->request, &err) < 0) {
        log_warning("%s", err.message);
    } else if (check_request(attempt, &err) == 0) {
        VEC_PUSH(&limits->attempts, attempt);
        gpu_limit_cgroup(env->gpu, request->card, request->cgroup, request->mib, on_limited, attempt);
        return;
    }
    if (limit_request_remove(env->options->run_dir, name, &removal) < 0)
        log_error("%s", removal.message);
    strings_remove(&limits->refused, name);
    finish(attempt, &err);
}

static bool is_being_set(const struct container_limits *limits, const char *name)
{
    VEC_FOREACH(attempt, &limits->attempts)
        if (streq((*attempt)->name, name))
            return true;
    return false;
}

/* A reset or a reload of the driver may lose a limit while its container lives on. So each is set again now
 * and then, which also finds the requests whose cgroups have gone. */
static void sweep(void *context)
{
    struct container_limits *limits = context;
    const struct node_options *options = limits->node->env->options;
    CLEANUP(strings_clear) strings names = limit_request_names(options->run_dir);

    if (now_ms() >= limits->renew_at) {
        strings_clear(&limits->set);
        limits->renew_at = now_ms() + options->collect_ms;
    }
    VEC_FOREACH(name, &names)
        if (!limits->node->driver.failure && !strings_contain(&limits->set, *name) &&
            !is_being_set(limits, *name))
            apply(limits, *name, NULL, NULL);
    timer_set(limits->sweep, options->poll_ms);
}

static void on_question(struct channel *hook, json_t *question, void *limits)
{
    const char *name = json_string_at(question, "file");

    if (name && is_plain_name(name))
        apply(limits, name, hook, question);
    else
        channel_hang_up(hook);
}

static void on_closed(struct channel *hook, void *context)
{
    struct container_limits *limits = context;

    VEC_FOREACH(attempt, &limits->attempts)
        if ((*attempt)->hook == hook)
            (*attempt)->hook = NULL;
    VEC_FOREACH(open, &limits->hooks)
        if (*open == hook) {
            VEC_REMOVE(&limits->hooks, open);
            break;
        }
    channel_free(hook);
}

static void on_accepted(int fd, void *context)
{
    struct container_limits *limits = context;

    VEC_PUSH(&limits->hooks, channel_new(limits->node->env->loop, fd,
                                         &(struct channel_handlers){on_question, on_closed, limits}));
}

int container_limits_new(struct node_state *node, struct container_limits **out, struct error *err)
{
    CLEANUP_FREE char *path = limit_socket_path(node->env->options->run_dir);
    struct container_limits *limits = NEW(struct container_limits, .node = node);

    if (listener_new(node->env->loop, path, on_accepted, limits, &limits->listener, err) < 0) {
        container_limits_free(limits);
        return -1;
    }
    limits->sweep = timer_new(node->env->loop, sweep, limits);
    timer_set(limits->sweep, 0);
    *out = limits;
    return 0;
}

void container_limits_free(struct container_limits *limits)
{
    if (!limits)
        return;
    VEC_FOREACH(attempt, &limits->attempts)
        attempt_free(*attempt);
    VEC_FREE(&limits->attempts);
    VEC_FOREACH(hook, &limits->hooks)
        channel_free(*hook);
    VEC_FREE(&limits->hooks);
    listener_free(limits->listener);
    timer_free(limits->sweep);
    strings_clear(&limits->set);
    strings_clear(&limits->refused);
    free(limits);
}
