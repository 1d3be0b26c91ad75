#include "cli/command.h"

#include <malloc.h>
#include <stdio.h>

/* Each is defined in the file of its name. */
extern const struct command node_command;
extern const struct command controller_command;
extern const struct command mps_command;
extern const struct command cdi_command;
extern const struct command plan_command;
extern const struct command template_command;
extern const struct command migrate_command;
extern const struct command replay_command;
extern const struct command status_command;
extern const struct command top_command;
extern const struct command why_command;
extern const struct command doctor_command;
extern const struct command drain_command;
extern const struct command resume_command;
extern const struct command defrag_command;
extern const struct command uninstall_command;
extern const struct command worker_command;

static const struct command *const commands[] = {
    &node_command,      &controller_command, &mps_command,    &cdi_command,    &plan_command,
    &template_command,  &migrate_command,    &replay_command, &status_command, &top_command,
    &why_command,       &doctor_command,     &drain_command,  &resume_command, &defrag_command,
    &uninstall_command, &worker_command,
};

static void print_commands(FILE *out)
{
    fputs("gpucarve gives each pod the piece of NVIDIA GPU that it asks for.\n\n"
          "Usage: gpucarve COMMAND [OPTION...]\n\nCommands:\n",
          out);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (commands[i]->summary)
            fprintf(out, "  %-12s %s\n", commands[i]->name, commands[i]->summary);
    fputs("\ngpucarve COMMAND --help lists the options of a command, with examples.\n", out);
}

int main(int argc, char **argv)
{
    /* Large JSON is parsed into the gaps between what was kept of the last. With glibc's fast bins, that gets
     * slower and slower. */
    mallopt(M_MXFAST, 0);
    if (argc < 2) {
        print_commands(stderr);
        return EXIT_USAGE;
    }
    if (streq(argv[1], "--help") || streq(argv[1], "-h") || streq(argv[1], "help")) {
        print_commands(stdout);
        return EXIT_SUCCESS;
    }
    if (streq(argv[1], "--version")) {
        puts("gpucarve " GPUCARVE_VERSION);
        return EXIT_SUCCESS;
    }
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (streq(argv[1], commands[i]->name))
            return command_main(commands[i], argc - 1, argv + 1);

    fprintf(stderr, "gpucarve: there is no command \"%s\"\n  see gpucarve --help\n", argv[1]);
    return EXIT_USAGE;
}
