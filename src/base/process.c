#include "base/process.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/queue.h>
#include <sys/wait.h>
#include <unistd.h>

#define OUTPUT_LIMIT 65536
#define RUN_POLL_US 5000

struct process {
    LIST_ENTRY(process) entry;
    pid_t pid;
    int output_fd;
    struct event *child_signal;
    struct timer *deadline;
    bool timed_out, abandoned;
    void (*ended)(const struct process_result *result, void *context);
    void *context;
};

/* Holds abandoned children until they are reaped, so that they do not count as leaked if the loop ends
 * first. */
static LIST_HEAD(, process) abandoned;

static void process_free(struct process *process)
{
    if (process->abandoned)
        LIST_REMOVE(process, entry);
    close_fd(&process->output_fd);
    event_free(process->child_signal);
    timer_free(process->deadline);
    free(process);
}

static char *describe_ending(const struct process *process, int status)
{
    if (process->timed_out)
        return xstrdup("did not end in time");
    if (WIFSIGNALED(status))
        return xasprintf("was killed by signal %d", WTERMSIG(status));
    return xasprintf("exited with status %d", WEXITSTATUS(status));
}

static void on_child_signal(UNUSED evutil_socket_t number, UNUSED short what, void *context)
{
    struct process *process = context;
    int status;

    if (waitpid(process->pid, &status, WNOHANG) != process->pid)
        return;
    process->pid = 0;
    if (process->ended) {
        CLEANUP_FREE char *ending = describe_ending(process, status);
        CLEANUP_FREE char *output = xcalloc(OUTPUT_LIMIT + 1, 1);

        if (process->output_fd >= 0 && pread(process->output_fd, output, OUTPUT_LIMIT, 0) < 0)
            *output = '\0';
        process->ended(&(struct process_result){status == 0, ending, output}, process->context);
    }
    process_free(process);
}

static void on_deadline(void *context)
{
    struct process *process = context;

    process->timed_out = true;
    process_signal(process, SIGKILL);
}

/* A file in memory stands in for a pipe, so that neither side can block the other. */
static int memory_file(const char *content)
{
    int fd = memfd_create("gpucarve", MFD_CLOEXEC);

    if (fd >= 0 && pwrite(fd, content, strlen(content), 0) < 0)
        close_fd(&fd);
    return fd;
}

/* Runs in the child: sets it up and calls exec. Returns only on failure. */
static void exec_child(const struct process_options *options, pid_t parent, int input_fd, int output_fd)
{
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
        return;
    signal(SIGPIPE, SIG_DFL);
    if (dup2(input_fd, STDIN_FILENO) < 0 || dup2(output_fd, STDOUT_FILENO) < 0 ||
        dup2(output_fd, STDERR_FILENO) < 0)
        return;
    if (options->pass_fd &&
        (dup2(options->pass_fd, PROCESS_PASSED_FD) < 0 || fcntl(PROCESS_PASSED_FD, F_SETFD, 0) < 0))
        return;
    if (options->set_up && options->set_up(options->context) < 0)
        return;
    execve(options->path ? options->path : options->argv[0], (char *const *)options->argv,
           options->env ? (char *const *)options->env : environ);
}

/* The child reports a failure as an errno on a pipe that a successful exec closes. */
static pid_t spawn(const struct process_options *options, int input_fd, int output_fd)
{
    pid_t parent = getpid();
    int report[2], failure = 0;

    if (pipe2(report, O_CLOEXEC) < 0)
        return -1;

    pid_t pid = fork();
    if (pid == 0) {
        exec_child(options, parent, input_fd, output_fd);
        failure = errno;
        _exit(write(report[1], &failure, sizeof(failure)) < 0 ? 126 : 127);
    }
    if (pid < 0)
        failure = errno;
    close(report[1]);
    if (pid > 0 && TEMP_FAILURE_RETRY(read(report[0], &failure, sizeof(failure))) > 0)
        waitpid(pid, NULL, 0);
    close(report[0]);
    errno = failure;
    return failure ? -1 : pid;
}

int process_start(struct event_base *loop, const struct process_options *options, struct process **out,
                  struct error *err)
{
    CLEANUP(close_fd) int input_fd = memory_file(options->input ? options->input : "");
    struct process *process = NEW(struct process, .output_fd = options->capture ? memory_file("") : -1,
                                  .ended = options->ended, .context = options->context);

    process->deadline = timer_new(loop, on_deadline, process);
    process->child_signal = allocated(evsignal_new(loop, SIGCHLD, on_child_signal, process));
    event_add(process->child_signal, NULL);

    process->pid = spawn(options, input_fd, options->capture ? process->output_fd : STDERR_FILENO);
    if (process->pid < 0) {
        error_format_errno(err, "cannot run %s", options->argv[0]);
        process_free(process);
        return -1;
    }
    if (options->deadline_ms)
        timer_set(process->deadline, options->deadline_ms);
    *out = process;
    return 0;
}

bool process_run(const struct process_options *options)
{
    CLEANUP(close_fd) int input_fd = memory_file(""), output_fd = memory_file("");
    pid_t pid = spawn(options, input_fd, output_fd);
    int64_t deadline = now_ms() + options->deadline_ms;
    int status = -1;

    while (pid > 0 && waitpid(pid, &status, WNOHANG) == 0) {
        if (options->deadline_ms && now_ms() >= deadline)
            kill(pid, SIGKILL);
        usleep(RUN_POLL_US);
    }
    return status == 0;
}

void process_signal(const struct process *process, int signal_number)
{
    if (process->pid)
        kill(process->pid, signal_number);
}

void process_abandon(struct process *process)
{
    if (!process || process->abandoned)
        return;
    LIST_INSERT_HEAD(&abandoned, process, entry);
    process->abandoned = true;
    process->ended = NULL;
    process_signal(process, SIGKILL);
}
