#include "controller/loops/fabric_program.h"

#include "base/file.h"
#include "base/process.h"

#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#define OUTPUT_MAX ((size_t)16 << 20)
#define STDERR_TAIL_MAX 400

struct program_call {
    struct process *process;
    int output_fd;
    pid_t *group; /* shared with the child, which writes it before exec */
    char *command;
    struct timer *start_failed; /* for a program that did not start */
    struct error failure;
    program_done_fn *done;
    void *context;
};

static void call_free(struct program_call *call)
{
    if (*call->group > 0)
        kill(-*call->group, SIGKILL);
    munmap(call->group, sizeof(pid_t));
    close_fd(&call->output_fd);
    timer_free(call->start_failed);
    error_clear(&call->failure);
    free(call->command);
    free(call);
}

/* Runs in the child. Standard output goes to a file, so that `process` captures standard error alone. */
static int set_up(void *context)
{
    const struct program_call *call = context;

    if (setpgid(0, 0) < 0)
        return -1;
    *call->group = getpid();
    return dup2(call->output_fd, STDOUT_FILENO);
}

static void on_start_failed(void *context)
{
    struct program_call *call = context;

    call->done(NULL, &call->failure, call->context);
    call_free(call);
}

static void on_ended(const struct process_result *result, void *context)
{
    struct program_call *call = context;
    CLEANUP_FREE char *path = xasprintf("/proc/self/fd/%d", call->output_fd);
    CLEANUP(text_clear) struct text output = {0};

    if (result->succeeded && file_read(path, OUTPUT_MAX, &output, &call->failure) < 0) {
        error_prefix(&call->failure, "cannot read what %s wrote", call->command);
    } else if (!result->succeeded) {
        /* The cause is most likely at the end of its standard error. */
        size_t end = strlen(result->output);

        while (end && result->output[end - 1] == '\n')
            end--;

        size_t start = end > STDERR_TAIL_MAX ? end - STDERR_TAIL_MAX : 0;
        CLEANUP_FREE char *tail = xstrndup(result->output + start, end - start);
        CLEANUP_FREE char *stderr_tail = one_line(tail);

        error_format(&call->failure, 0, "%s %s%s%s", call->command, result->ending, end ? ": " : "",
                     stderr_tail);
    }
    if (call->failure.message)
        call->done(NULL, &call->failure, call->context);
    else
        call->done(output.data ? output.data : "", NULL, call->context);
    call_free(call);
}

struct program_call *program_call(struct event_base *loop, const char *program, const char *verb,
                                  const json_t *input, int64_t deadline_ms, program_done_fn *done,
                                  void *context)
{
    CLEANUP_FREE char *json = input ? json_print(input) : xstrdup("{}");
    CLEANUP_FREE char *line = xasprintf("%s\n", json);
    void *shared = mmap(NULL, sizeof(pid_t), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    struct program_call *call =
        NEW(struct program_call, .output_fd = memfd_create("fabric", MFD_CLOEXEC),
            .group = allocated(shared == MAP_FAILED ? NULL : shared),
            .command = xasprintf("the fabric's \"%s\"", verb), .done = done, .context = context);
    const struct process_options options = {.argv = (const char *const[]){program, verb, NULL},
                                            .input = line,
                                            .capture = true,
                                            .deadline_ms = deadline_ms,
                                            .set_up = set_up,
                                            .ended = on_ended,
                                            .context = call};

    if (process_start(loop, &options, &call->process, &call->failure) < 0) {
        *call->group = 0;
        call->start_failed = timer_new(loop, on_start_failed, call);
        timer_set(call->start_failed, 0);
    }
    return call;
}

void program_call_cancel(struct program_call *call)
{
    if (!call)
        return;
    process_abandon(call->process);
    call_free(call);
}
