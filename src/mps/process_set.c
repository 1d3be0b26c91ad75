#include "mps/process_set.h"

#include "base/file.h"

#include <signal.h>
#include <sys/stat.h>

#define PROC_FILE_LIMIT (1 << 20)

static bool read_proc(pid_t pid, const char *name, struct text *out)
{
    CLEANUP_FREE char *path = xasprintf("/proc/%d/%s", pid, name);
    ERROR(gone);

    return file_read(path, PROC_FILE_LIMIT, out, &gone) == 0;
}

/* The kernel keeps 15 characters of a name, which are the same for both programs. A process has let go of the
 * device when it is a zombie with no other thread left. */
static bool is_live_mps(pid_t pid)
{
    CLEANUP(text_clear) struct text status = {0};

    return read_proc(pid, "status", &status) && after_prefix(status.data, "Name:\tnvidia-cuda-mps") &&
           !(strstr(status.data, "\nState:\tZ") && strstr(status.data, "\nThreads:\t1\n"));
}

/* A pod's process can take any name and environment, but not our PID namespace. */
static bool shares_our_namespace(pid_t pid)
{
    CLEANUP_FREE char *path = xasprintf("/proc/%d/ns/pid", pid);
    struct stat ours, its;

    return stat("/proc/self/ns/pid", &ours) == 0 && stat(path, &its) == 0 && ours.st_ino == its.st_ino;
}

static bool has_variable(pid_t pid, const char *setting)
{
    CLEANUP(text_clear) struct text environment = {0};

    if (read_proc(pid, "environ", &environment))
        for (size_t at = 0; at < environment.length; at += strlen(environment.data + at) + 1)
            if (streq(environment.data + at, setting))
                return true;
    return false;
}

static bool is_member(const process_set *members, pid_t pid)
{
    VEC_FOREACH(member, members)
        if (*member == pid)
            return true;
    return false;
}

/* Members are remembered, since a dying process loses its environment before it closes the device. */
void process_set_update(process_set *members, const struct daemon_dir *dir)
{
    CLEANUP_FREE char *mark = xasprintf("CUDA_MPS_LOG_DIRECTORY=%s", dir->log);
    CLEANUP(strings_clear) strings names = {0};
    process_set living = {0};
    ERROR(ignored);

    directory_list("/proc", &names, &ignored);
    VEC_FOREACH(name, &names) {
        uint64_t number;

        if (!parse_unsigned(*name, INT32_MAX, &number))
            continue;

        pid_t pid = (pid_t)number;
        if (is_live_mps(pid) &&
            (is_member(members, pid) || (shares_our_namespace(pid) && has_variable(pid, mark))))
            VEC_PUSH(&living, pid);
    }
    VEC_FREE(members);
    *members = living;
}

void process_set_kill(const process_set *members)
{
    VEC_FOREACH(member, members)
        kill(*member, SIGKILL);
}
