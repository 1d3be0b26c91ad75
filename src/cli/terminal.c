#include "cli/terminal.h"

#include <limits.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

static const char *variable(const char *name)
{
    const char *value = getenv(name);

    return value && *value ? value : NULL;
}

/* With no locale at all, as in most containers, the terminal at the far end almost certainly supports
 * UTF-8. */
static bool locale_lacks_utf8(void)
{
    static const char *const names[] = {"LC_ALL", "LC_CTYPE", "LANG"};

    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (variable(names[i]))
            return !strcasestr(variable(names[i]), "utf");
    return false;
}

struct terminal terminal_inspect(void)
{
    struct terminal terminal = {.interactive = isatty(STDOUT_FILENO) && !streq(variable("TERM"), "dumb"),
                                .ascii = locale_lacks_utf8()};
    struct winsize size;
    uint64_t columns;

    terminal.colour = terminal.interactive && !variable("NO_COLOR");
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0) {
        terminal.width = size.ws_col;
        terminal.height = size.ws_row;
    }
    if (parse_unsigned(variable("COLUMNS"), USHRT_MAX, &columns))
        terminal.width = columns;
    return terminal;
}

void print_json(const json_t *json, bool one_line)
{
    json_dumpf(json, stdout,
               JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15) | (one_line ? JSON_COMPACT : JSON_INDENT(2)));
    putchar('\n');
}
