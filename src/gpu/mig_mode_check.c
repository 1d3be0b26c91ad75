#include "gpu/mig_mode_check.h"

#include "gpu/nvml.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

struct glance {
    const char *root;
    int64_t deadline_ms;
    void (*done)(bool same, void *context);
    void *context;

    struct event *child_signal;
    struct timer *deadline;
    pid_t child; /* until it is reaped */
    bool overdue;
};

/* Slices do not outlive a change of mode. */
static bool can_change_unseen(const struct card *card)
{
    return card->mig != MIG_UNSUPPORTED && !card->slices.count;
}

static bool has_same_mode(const struct card *card)
{
    unsigned current, pending;
    nvml_device handle;

    return NVML(DeviceGetHandleByIndex_v2, card->index, &handle) == NV_SUCCESS &&
           NVML(DeviceGetMigMode, handle, &current, &pending) == NV_SUCCESS &&
           (current == NV_DEVICE_MIG_ENABLE) == (card->mig == MIG_ON);
}

/* If the child hung with copies of its parent's descriptors, it would keep their locks and leases. */
static bool part_from(pid_t parent)
{
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    closefrom(STDERR_FILENO + 1);
    return prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent;
}

static bool all_have_same_mode(const char *root, const struct inventory *known)
{
    ERROR(ignored); /* discovery will meet it again */

    if (nvml_load(root, &ignored) < 0)
        return false;
    VEC_FOREACH(card, &known->cards)
        if (can_change_unseen(card) && !has_same_mode(card))
            return false;
    return true;
}

/* By now the child has let go of the driver. */
static void on_child_signal(UNUSED evutil_socket_t number, UNUSED short what, void *context)
{
    struct glance *glance = context;
    int status;

    if (!glance->child || waitpid(glance->child, &status, WNOHANG) != glance->child)
        return;
    glance->child = 0;
    timer_cancel(glance->deadline);
    if (!TAKE(glance->overdue))
        glance->done(status == 0, glance->context);
}

static void on_deadline(void *context)
{
    struct glance *glance = context;

    kill(glance->child, SIGKILL);
    glance->overdue = true;
    glance->done(false, glance->context);
}

static bool start_child(struct glance *glance, const struct inventory *known)
{
    pid_t parent = getpid(), child = fork();

    if (child == 0)
        _exit(part_from(parent) && all_have_same_mode(glance->root, known) ? EXIT_SUCCESS : EXIT_FAILURE);
    if (child < 0)
        return false;
    glance->child = child;
    timer_set(glance->deadline, glance->deadline_ms);
    return true;
}

void glance_take(struct glance *glance, const struct inventory *known)
{
    bool needed = false;

    VEC_FOREACH(card, &known->cards)
        needed |= can_change_unseen(card);
    /* The last child may still be stuck in the kernel. */
    if (!needed || glance->child || !start_child(glance, known))
        glance->done(!needed, glance->context);
}

struct glance *glance_new(struct event_base *loop, const char *driver_root, int64_t deadline_ms,
                          void (*done)(bool same, void *context), void *context)
{
    struct glance *glance =
        NEW(struct glance, .root = driver_root, .deadline_ms = deadline_ms, .done = done, .context = context);

    glance->deadline = timer_new(loop, on_deadline, glance);
    glance->child_signal = allocated(evsignal_new(loop, SIGCHLD, on_child_signal, glance));
    event_add(glance->child_signal, NULL);
    return glance;
}

void glance_free(struct glance *glance)
{
    if (glance->child)
        kill(glance->child, SIGKILL);
    event_free(glance->child_signal);
    timer_free(glance->deadline);
    free(glance);
}
