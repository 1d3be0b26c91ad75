#include "node/state/hook_files.h"

#include "base/file.h"
#include "node/state/card_state.h"

#include <fcntl.h>
#include <inttypes.h>
#include <link.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/sendfile.h>
#include <unistd.h>

#define DIRECTORY "hook"
#define LOADER "ld.so"
#define PROGRAM "gpucarve"
#define RETRY_MS 600000

struct copy {
    const char *directory;
    struct error *err;
};

static int copy_file(const char *source, const char *directory, const char *name, struct error *err)
{
    CLEANUP_FREE char *path = path_join(directory, name);
    CLEANUP(close_fd) int from = open(source, O_RDONLY | O_CLOEXEC);
    CLEANUP(close_fd) int to = from < 0 ? -1 : open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0700);
    ssize_t sent = to < 0 ? -1 : 1;

    while (sent > 0)
        sent = sendfile(to, from, NULL, 1 << 30);
    return sent < 0 ? error_errno(err, "cannot copy %s to %s", source, path) : 0;
}

/* The program itself and the kernel's vDSO have no path here. */
static int copy_library(struct dl_phdr_info *library, UNUSED size_t size, void *context)
{
    const struct copy *copy = context;
    const char *slash = strrchr(library->dlpi_name, '/');

    if (!slash)
        return 0;
    return copy_file(library->dlpi_name, copy->directory,
                     library->dlpi_addr == getauxval(AT_BASE) ? LOADER : slash + 1, copy->err);
}

/* The directories are swapped in one step, since the specs of running pods name the old one. */
static int install(const char *directory, struct error *err)
{
    CLEANUP_FREE char *draft = xasprintf("%s.tmp", directory);
    ERROR(ignored);

    if (directory_remove(draft, err) < 0 || directory_make(draft, 0700, err) < 0)
        return -1;

    int result = copy_file("/proc/self/exe", draft, PROGRAM, err) < 0
                     ? -1
                     : dl_iterate_phdr(copy_library, &(struct copy){draft, err});

    if (result == 0 && renameat2(AT_FDCWD, draft, AT_FDCWD, directory, RENAME_EXCHANGE) < 0 &&
        (directory_remove(directory, &ignored) < 0 || rename(draft, directory) < 0))
        result = error_errno(err, "cannot replace %s", directory);
    directory_remove(draft, &ignored);
    return result;
}

/* Looks through the mounts of the host's first process, which may differ from ours and may be noexec. */
static int check_on_host(const char *directory, struct error *err)
{
    static const char *const names[] = {LOADER, PROGRAM};

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        CLEANUP_FREE char *path = xasprintf("/proc/1/root%s/%s", directory, names[i]);

        if (access(path, X_OK) < 0)
            return error_errno(err, "the host cannot run %s/%s", directory, names[i]);
    }
    return 0;
}

bool hook_files_update(struct node_state *node)
{
    const struct node_options *options = node->env->options;
    struct hook_state *hook = &node->hook;
    bool needed = false, was_ready = hook->ready;
    ERROR(err);

    VEC_FOREACH(state, &node->cards)
        needed |= (*state)->record.card.cgroup_limits;
    if (options->no_container_limits || (!needed && !was_ready) || now_ms() < hook->retry_at)
        return false;

    CLEANUP_FREE char *directory = path_join(options->state_dir, DIRECTORY);

    if (was_ready && check_on_host(directory, &err) == 0)
        return false;
    hook->ready = install(directory, &err) == 0 && check_on_host(directory, &err) == 0;
    if (!hook->ready && !hook->retry_at)
        node_warn(node->env, "NoContainerLimits",
                  "a share's memory limit binds each process, and not the whole container: %s", err.message);
    hook->retry_at = hook->ready ? 0 : now_ms() + RETRY_MS;
    return hook->ready != was_ready;
}

strings hook_command(const struct node_options *options, const char *claim, const char *card, uint64_t mib)
{
    strings words = {0};

    strings_add(&words, "%s/" DIRECTORY "/" LOADER, options->state_dir);
    strings_add(&words, "--library-path");
    strings_add(&words, "%s/" DIRECTORY, options->state_dir);
    strings_add(&words, "%s/" DIRECTORY "/" PROGRAM, options->state_dir);
    strings_add(&words, "mps");
    strings_add(&words, "--run-dir=%s", options->run_dir);
    strings_add(&words, "--limit-container=%s,%s,%" PRIu64, claim, card, mib);
    return words;
}
