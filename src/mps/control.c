#include "mps/control.h"

#include "base/file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#define ANSWER_DEADLINE_MS 5000
#define OUTPUT_SIZE_MAX 65536
/* MPS has no command that lifts a limit, so a size past any card's stands for none. */
#define NO_MEMORY_LIMIT_MIB (UINT64_C(4) << 20)

/* The options that make one server serve all users, in the order in which they are tried. Drivers 535 and 550
 * have none, 555 takes only the first, and NVIDIA's DRA driver passes the second. */
static const char *const multiuser_options[] = {"-multiuser-server", "-M", NULL};

/* What the program prints for an option that it does not know. Before driver 555, it takes any second
 * argument as a request to talk to a daemon that runs already. */
static const char *const rejections[] = {"MPS control daemon process", "CUDA MPS Control for Linux",
                                         "invalid option", "unrecognized option"};

struct control {
    struct event_base *loop;
    const struct daemon_dir *dir;
    struct control_handlers handlers;
    struct process *daemon, *command;
    size_t option; /* of multiuser_options */
    bool has_answered;
    control_reply_fn *on_reply;
    void *reply_context;
    struct mps_limits limits;
    bool memory_was_limited, compute_was_limited; /* since the daemon started */
};

/* The daemon's only device is 0 to it and to its clients. Limits that name a UUID are accepted, and
 * ignored. */
static strings environment_of(const struct control *control)
{
    const struct daemon_dir *dir = control->dir;
    strings env = {0};

    strings_add(&env, "PATH=%s", dir->driver);
    strings_add(&env, "LD_LIBRARY_PATH=%s", dir->driver);
    strings_add(&env, "CUDA_VISIBLE_DEVICES=%s", dir->device);
    strings_add(&env, "CUDA_MPS_PIPE_DIRECTORY=%s", dir->short_pipe);
    strings_add(&env, "CUDA_MPS_LOG_DIRECTORY=%s", dir->log);
    VEC_PUSH(&env, NULL);
    return env;
}

/* The server shares memory with its clients through /dev/shm, so it gets the one that they mount. */
static int enter_daemon_dir(void *context)
{
    const struct daemon_dir *dir = ((const struct control *)context)->dir;
    CLEANUP_FREE char *output_path = daemon_dir_output_path(dir);
    int output = open(output_path, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0644);

    if (output < 0 || dup2(output, STDOUT_FILENO) < 0 || dup2(output, STDERR_FILENO) < 0 || setsid() < 0 ||
        unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0)
        return -1;
    umask(0); /* every user must be able to open what it makes */
    return mount(dir->shm, "/dev/shm", NULL, MS_BIND, NULL);
}

static int run(struct control *control, struct process_options *options, struct process **out,
               struct error *err)
{
    CLEANUP(strings_clear) strings env = environment_of(control);

    options->env = (const char *const *)env.items;
    options->context = control;
    return process_start(control->loop, options, out, err);
}

static char *program_path(const struct control *control)
{
    return path_join(control->dir->driver, "nvidia-cuda-mps-control");
}

static void on_daemon_ended(const struct process_result *result, void *context);

static int run_daemon(struct control *control, struct error *err)
{
    CLEANUP_FREE char *program = program_path(control);
    struct process_options options = {
        .argv = (const char *[]){program, "-f", multiuser_options[control->option], NULL},
        .set_up = enter_daemon_dir,
        .ended = on_daemon_ended};

    return run(control, &options, &control->daemon, err);
}

static bool rejected_option(const struct control *control, const struct process_result *result)
{
    CLEANUP_FREE char *path = daemon_dir_output_path(control->dir);
    CLEANUP(text_clear) struct text output = {0};
    ERROR(unread);

    if (control->has_answered || !multiuser_options[control->option])
        return false;
    if (file_read(path, OUTPUT_SIZE_MAX, &output, &unread) == 0)
        for (size_t i = 0; i < COUNT_OF(rejections); i++)
            if (strstr(output.data, rejections[i]))
                return true;
    /* It connected to the guard socket instead of a daemon, and so printed nothing. */
    return result->succeeded;
}

static void on_daemon_ended(const struct process_result *result, void *context)
{
    struct control *control = context;
    ERROR(ignored); /* the exit that led to this attempt is reported instead */

    control->daemon = NULL;
    if (rejected_option(control, result)) {
        control->option++;
        if (run_daemon(control, &ignored) == 0)
            return;
    }
    process_abandon(TAKE(control->command));
    control->handlers.exited(result->ending, control->handlers.context);
}

int control_start(struct control *control, struct error *err)
{
    control->memory_was_limited = control->compute_was_limited = control->has_answered = false;
    control->option = 0;
    process_abandon(TAKE(control->command));
    return run_daemon(control, err);
}

bool control_is_single_user(const struct control *control)
{
    return !multiuser_options[control->option];
}

/* Most commands print nothing, so each round ends with this one, whose answer is a decimal. */
#define PROBE "get_default_active_thread_percentage\n"

static void on_talk_ended(const struct process_result *result, void *context)
{
    struct control *control = context;
    CLEANUP(strings_clear) strings lines = strings_split(result->output, "\n");
    CLEANUP_FREE char *last = one_line(lines.count ? lines.items[lines.count - 1] : "");
    ERROR(silence);

    control->command = NULL;
    if (*last && !last[strspn(last, "0123456789.")]) {
        control->has_answered = true;
        free(lines.items[--lines.count]);
    } else {
        error_format(&silence, 0, "it does not answer: nvidia-cuda-mps-control %s%s%s", result->ending,
                     *last ? ": " : "", last);
    }
    if (control->on_reply)
        control->on_reply(&lines, silence.message ? &silence : NULL, control->reply_context);
}

int control_ask(struct control *control, const char *commands, control_reply_fn *done, void *context,
                struct error *err)
{
    CLEANUP_FREE char *program = program_path(control),
                      *input = xasprintf("%s%s", commands, done ? PROBE : "");
    struct process_options options = {.argv = (const char *[]){program, NULL},
                                      .input = input,
                                      .capture = true,
                                      .deadline_ms = ANSWER_DEADLINE_MS,
                                      .ended = on_talk_ended};

    process_abandon(TAKE(control->command));
    daemon_dir_remove_false_socket(control->dir);
    control->on_reply = done;
    control->reply_context = context;
    return run(control, &options, &control->command, err);
}

/* For the next server, or with its PID for the later clients of one that runs. */
static void add_setters(struct text *commands, const struct control *control, const char *server)
{
    const struct mps_limits *limits = &control->limits;
    CLEANUP_FREE char *target = xasprintf("%s%s", server ? " " : "", server ? server : "");
    const char *scope = server ? "" : "default_";

    if (control->memory_was_limited)
        text_add(commands, "set_%sdevice_pinned_mem_limit%s 0 %" PRIu64 "M\n", scope, target,
                 limits->memory_mib ? limits->memory_mib : NO_MEMORY_LIMIT_MIB);
    if (control->compute_was_limited)
        text_add(commands, "set_%sactive_thread_percentage%s %u\n", scope, target,
                 limits->compute_percent ? limits->compute_percent : 100);
}

static void on_servers_set(UNUSED const strings *lines, const struct error *failure, void *context)
{
    struct control *control = context;

    control->handlers.configured(failure, control->handlers.context);
}

static void on_servers_listed(const strings *lines, const struct error *failure, void *context)
{
    struct control *control = context;
    CLEANUP(text_clear) struct text commands = {0};
    uint64_t pid;
    ERROR(unasked);

    VEC_FOREACH(line, lines)
        if (!failure && parse_unsigned(*line, INT32_MAX, &pid))
            add_setters(&commands, control, *line);
    if (!commands.length)
        on_servers_set(lines, failure, control);
    else if (control_ask(control, commands.data, on_servers_set, control, &unasked) < 0)
        on_servers_set(lines, &unasked, control);
}

/* Defaults reach only the next server, and a client may have caused one to start before they were set. */
static void on_defaults_set(const strings *lines, const struct error *failure, void *context)
{
    struct control *control = context;
    ERROR(unasked);

    if (failure || !(control->memory_was_limited || control->compute_was_limited))
        on_servers_set(lines, failure, control);
    else if (control_ask(control, "get_server_list\n", on_servers_listed, control, &unasked) < 0)
        on_servers_set(lines, &unasked, control);
}

int control_configure(struct control *control, const struct mps_limits *limits, struct error *err)
{
    CLEANUP(text_clear) struct text commands = {0};

    control->limits = *limits;
    control->memory_was_limited |= limits->memory_mib > 0;
    control->compute_was_limited |= limits->compute_percent > 0;
    add_setters(&commands, control, NULL);
    return control_ask(control, commands.data ? commands.data : "", on_defaults_set, control, err);
}

void control_quit(struct control *control)
{
    ERROR(ignored); /* it is killed if it stays */

    control_ask(control, "quit\n", NULL, NULL, &ignored);
}

void control_kill(struct control *control)
{
    process_abandon(TAKE(control->command));
    process_abandon(TAKE(control->daemon));
}

struct control *control_new(struct event_base *loop, const struct daemon_dir *dir,
                            const struct control_handlers *handlers)
{
    return NEW(struct control, .loop = loop, .dir = dir, .handlers = *handlers);
}

void control_free(struct control *control)
{
    control_kill(control);
    free(control);
}
