#include "mps/server_check.h"

#include <inttypes.h>

/* A card without persistence mode takes seconds to wake. */
#define START_DEADLINE_MS 20000
/* Driver 535 cannot be asked for a server's status. If its log does not tell either, a server that has stayed
 * for this long counts as ready. */
#define SURVIVAL_MS 3000

void server_check_reset(struct server_check *check)
{
    check->began_ms = 0;
    check->started = false;
}

static void conclude(struct server_check *check, enum server_state state, const struct error *failure)
{
    check->ready = state == SERVER_READY;
    if (state != SERVER_STARTING)
        server_check_reset(check);
    check->done(state, failure, check->context);
}

static void fail(struct server_check *check, const char *how)
{
    /* Each line of the log starts with "[DATE TIME SOURCE PID]". */
    CLEANUP_FREE char *mark =
        check->pid ? xasprintf(" %" PRIu64 "] ", check->pid) : xstrdup("Failed to start");
    CLEANUP_FREE char *line = daemon_dir_last_line(check->dir, mark);
    const char *words = line && strstr(line, "] ") ? strstr(line, "] ") + 2 : line;
    ERROR(failure);

    error_format(&failure, 0, "its server %s%s%s", how, words ? "; its last words: " : "",
                 words ? words : "");
    conclude(check, SERVER_FAILED, &failure);
}

static bool has_started(const struct server_check *check, const strings *lines)
{
    if (check->ready || strings_contain(lines, "ACTIVE") || strings_contain(lines, "FAULT"))
        return true;
    if (strings_contain(lines, "INITIALIZING"))
        return false;

    CLEANUP_FREE char *mark = xasprintf("NEW SERVER %" PRIu64 ": Ready", check->pid);
    CLEANUP_FREE char *line = daemon_dir_last_line(check->dir, mark);

    return line || now_ms() - check->listed_ms >= SURVIVAL_MS;
}

static void ask(struct server_check *check, const char *first_command);

static void on_reply(const strings *lines, const struct error *failure, void *context)
{
    struct server_check *check = context;
    uint64_t pid = 0;

    VEC_FOREACH(line, lines)
        if (parse_unsigned(*line, INT32_MAX, &pid))
            break;

    if (failure) {
        conclude(check, SERVER_UNKNOWN, failure);
    } else if (!pid && !check->started) {
        check->started = true;
        check->pid = 0;
        ask(check, "start_server -uid 0\n");
    } else if (!pid) {
        fail(check, "exited");
    } else if (pid != check->pid) {
        check->pid = pid;
        check->listed_ms = now_ms();
        conclude(check, SERVER_STARTING, NULL);
    } else if (has_started(check, lines)) {
        conclude(check, SERVER_READY, NULL);
    } else if (now_ms() - check->began_ms < START_DEADLINE_MS) {
        conclude(check, SERVER_STARTING, NULL);
    } else {
        fail(check, "does not finish starting");
    }
}

static void ask(struct server_check *check, const char *first_command)
{
    CLEANUP_FREE char *commands = xasprintf("%sget_server_list\n", first_command);
    ERROR(unasked);

    if (control_ask(check->control, commands, on_reply, check, &unasked) < 0)
        conclude(check, SERVER_UNKNOWN, &unasked);
}

void server_check_run(struct server_check *check)
{
    CLEANUP_FREE char *status = xasprintf("get_server_status %" PRIu64 "\n", check->pid);

    if (!check->began_ms)
        check->began_ms = now_ms();
    ask(check, check->pid ? status : "");
}
