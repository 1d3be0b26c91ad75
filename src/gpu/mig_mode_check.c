#include "gpu/mig_mode_check.h"

#include "gpu/nvml.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

struct mig_mode_check {
    const char *root;
    int64_t deadline_ms;
    void (*done)(bool same, void *context);
    void *context;

    struct event *child_signal;
    struct timer *deadline;
    pid_t child; /* until it is reaped */
    bool overdue;
};

/* A change of mode destroys a card's slices, which /proc shows. So only a card with none needs the check. */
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

/* Closes the parent's descriptors in the child. A child that hung would otherwise keep their locks and
 * leases. */
static bool close_parent_fds(pid_t parent)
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
    struct mig_mode_check *mode_check = context;
    int status;

    if (!mode_check->child || waitpid(mode_check->child, &status, WNOHANG) != mode_check->child)
        return;
    mode_check->child = 0;
    timer_cancel(mode_check->deadline);
    if (!TAKE(mode_check->overdue))
        mode_check->done(status == 0, mode_check->context);
}

static void on_deadline(void *context)
{
    struct mig_mode_check *mode_check = context;

    kill(mode_check->child, SIGKILL);
    mode_check->overdue = true;
    mode_check->done(false, mode_check->context);
}

static bool start_child(struct mig_mode_check *mode_check, const struct inventory *known)
{
    pid_t parent = getpid(), child = fork();

    if (child == 0)
        _exit(close_parent_fds(parent) && all_have_same_mode(mode_check->root, known) ? EXIT_SUCCESS
                                                                                      : EXIT_FAILURE);
    if (child < 0)
        return false;
    mode_check->child = child;
    timer_set(mode_check->deadline, mode_check->deadline_ms);
    return true;
}

void mig_mode_check_run(struct mig_mode_check *mode_check, const struct inventory *known)
{
    bool needed = false;

    VEC_FOREACH(card, &known->cards)
        needed |= can_change_unseen(card);
    /* The last child may still be stuck in the kernel. */
    if (!needed || mode_check->child || !start_child(mode_check, known))
        mode_check->done(!needed, mode_check->context);
}

struct mig_mode_check *mig_mode_check_new(struct event_base *loop, const char *driver_root,
                                          int64_t deadline_ms, void (*done)(bool same, void *context),
                                          void *context)
{
    struct mig_mode_check *mode_check = NEW(struct mig_mode_check, .root = driver_root,
                                            .deadline_ms = deadline_ms, .done = done, .context = context);

    mode_check->deadline = timer_new(loop, on_deadline, mode_check);
    mode_check->child_signal = allocated(evsignal_new(loop, SIGCHLD, on_child_signal, mode_check));
    event_add(mode_check->child_signal, NULL);
    return mode_check;
}

void mig_mode_check_free(struct mig_mode_check *mode_check)
{
    if (mode_check->child)
        kill(mode_check->child, SIGKILL);
    event_free(mode_check->child_signal);
    timer_free(mode_check->deadline);
    free(mode_check);
}
