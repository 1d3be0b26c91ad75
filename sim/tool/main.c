#include "tool/tool.h"

#include <stdio.h>

static const struct {
    const char *name;
    void (*run)(struct arguments *args);
    const char *usage;
} commands[] = {
    {"create", create_command,
     "DIR --gpus MODEL:N[,...]|none [--driver-version V] [--mig on] [--seed N]\n"
     "        [--minors reversed|N,...] [--shuffle SEED] [--no-uvm] [--gpudirect]\n"
     "        [--memory-accounting flat|dmem|off]\n"
     "        [--layout debian|lib64|gke|talos|talos-1.13|bottlerocket|wsl]\n"
     "        [--nvlink none|pairs|switch] [--numa N,...]\n"
     "        [--vm passthrough|vgpu] [--machine NAME] [--quirk NAME]..."},
    {"models", models_command, ""},
    {"show", show_command, "DIR [-o json]"},
    {"upgrade", upgrade_command, "DIR VERSION [--files-only]"},
    {"reboot", reboot_command, "DIR [--minors reversed|N,...] [--shuffle SEED]"},
    {"unload", unload_command, "DIR"},
    {"load", load_command, "DIR"},
    {"attach", attach_command, "DIR MODEL [--uuid UUID] [--mig on]"},
    {"detach", detach_command, "DIR CARD [--force]"},
    {"fault", fault_command,
     "DIR error CALL CODE | delay CALL MS | hang CALL | kill-before CALL | kill-after CALL\n"
     "        [--card CARD] [--nth N] [--times N]\n"
     "    fault DIR xid CARD XID [--gi ID [--ci ID]] [--recovery ACTION] | ecc CARD | lost CARD\n"
     "    fault DIR nvlink CARD not-started|in-progress|failed|complete\n"
     "    fault DIR log | calls | clear"},
    {"serve", serve_command, "DIR [--detach]"},
};

static void print_usage(FILE *out)
{
    fputs("usage: gpucarve-sim COMMAND, to make and steer a simulated NVIDIA driver installation\n", out);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(out, "    %s %s\n", commands[i].name, commands[i].usage);
}

int main(int argc, char **argv)
{
    struct arguments args = {argc - 1, argv + 1};

    if (take_flag(&args, "-h|--help")) {
        print_usage(stdout);
        return 0;
    }
    for (size_t i = 0; args.count > 0 && i < COUNT_OF(commands); i++)
        if (streq(args.words[0], commands[i].name)) {
            commands[i].run(&(struct arguments){args.count - 1, args.words + 1});
            return 0;
        }
    if (args.count > 0)
        fprintf(stderr, "unknown command \"%s\"\n", args.words[0]);
    print_usage(stderr);
    return EXIT_USAGE;
}
