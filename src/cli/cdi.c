#include "cli/command.h"

#include "base/file.h"
#include "cdi_server/server.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *driver_root = "/";
static const char *directory = "/var/run/cdi";
static const char *hook;
static strings gpudirect_words;

static int print_spec(const struct spec_source *source, UNUSED const char *dir, struct error *err)
{
    CLEANUP_FREE char *spec = NULL;

    if (spec_generate(source, &spec, err) < 0)
        return -1;
    if (fputs(spec, stdout) < 0 || fflush(stdout) != 0)
        return error_errno(err, "cannot write the spec");
    return 0;
}

static const struct verb {
    const char *name;
    int (*run)(const struct spec_source *source, const char *directory, struct error *err);
} verbs[] = {{"print", print_spec}, {"sync", cdi_sync}, {"serve", cdi_serve}};

static const struct verb *find_verb(const strings *operands)
{
    for (size_t i = 0; operands->count == 1 && i < COUNT_OF(verbs); i++)
        if (streq(operands->items[0], verbs[i].name))
            return &verbs[i];
    return NULL;
}

static int run(const strings *operands, struct error *err)
{
    const struct verb *verb = find_verb(operands);

    if (!verb) {
        fputs("gpucarve cdi: give one of print, sync and serve\n  see gpucarve cdi --help\n", stderr);
        return EXIT_USAGE;
    }
    unsigned gpudirect;

    if (gpudirect_parse(&gpudirect_words, &gpudirect, err) < 0)
        return -1;
    if (hook && (*hook != '/' || access(hook, X_OK) < 0))
        return error_set(err, "--hook %s is not the absolute path of a program", hook);

    /* Not realpath: the GPU Operator's root is mounted late, and a link to a root may be pointed elsewhere.
     */
    CLEANUP_FREE char *here = *driver_root == '/' ? xstrdup("/") : getcwd(NULL, 0);

    if (!here)
        return error_errno(err, "cannot find the driver root %s", driver_root);

    CLEANUP_FREE char *root = path_join(here, driver_root);

    umask(022); /* a rootless runtime reads the spec too */
    return verb->run(&(struct spec_source){{root, root}, hook, gpudirect}, directory, err);
}

const struct command cdi_command = {
    .name = "cdi",
    .summary = "Give Podman, Docker and containerd a CDI spec that is never stale",
    .operands = "print|sync|serve",
    .examples = "  gpucarve cdi print    write the spec to standard output\n"
                "  gpucarve cdi serve    keep it right at the moment that it is read\n"
                "  gpucarve cdi sync     bring it up to date, and wait until the runtimes have read it\n",
    .options =
        (const struct cli_option[]){
            {"driver-root", "DIR", "Where the driver is installed", .text = &driver_root},
            {"dir", "DIR", "Where sync and serve put the spec", .text = &directory},
            {"hook", "PATH", "Run this nvidia-cdi-hook, for ldconfig and CUDA forward compatibility",
             .text = &hook},
            {"gpudirect", "NAME,...", "Also give containers these: gdrcopy, storage, rdma",
             .list = &gpudirect_words},
            LOG_FORMAT_OPTION,
            {0},
        },
    .run = run,
};
