#include "probe/probe.h"

#include <stdio.h>

void print_string(const char *text)
{
    if (!text) {
        fputs("null", stdout);
        return;
    }
    putchar('"');
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        printf(*c < ' ' || *c == '"' || *c == '\\' ? "\\u%04x" : "%c", *c);
    putchar('"');
}

int main(int argc, char **argv)
{
    static const char *const names[] = {"list", "alloc", "hold", "libraries"};
    static int (*const commands[])(struct arguments *) = {list_command, alloc_command, hold_command,
                                                          libraries_command};
    struct arguments args = {argc - 1, argv + 1};

    setlinebuf(stdout);
    if (take_flag(&args, "-h|--help")) {
        puts(
            "usage: cuda-probe [list] | alloc MIB [--device N] | hold MIB [--device N] [--idle] | libraries");
        return 0;
    }
    if (args.count == 0)
        return list_command(&args);
    return commands[choose("the command", take_word(&args, "the command"), names, COUNT_OF(names))](&args);
}
