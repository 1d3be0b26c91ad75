#include "cdi_server/server.h"

#include "base/log.h"
#include "cdi_server/blocked_readers.h"
#include "cdi_server/spec_check.h"
#include "cdi_server/systemd.h"
#include "gpu/file_fingerprint.h"

/* We poll, because /proc has no change events, and waiting for NVML's events would keep the driver from
 * unloading. */
#define POLL_MS 250
#define RETRY_FIRST_MS 500
#define RETRY_MAX_MS 60000

struct server {
    struct event_base *loop;
    const struct spec_dir *dir;
    struct spec_checker *checker;
    struct readers *readers;
    struct timer *poll, *retry;
    struct error *fatal;

    bool checking;
    unsigned failures;           /* checks in a row that had a problem */
    char *neighbour_fingerprint; /* as conflicts were last looked for */
    char *logged;                /* the problems last logged, so that a lasting one is told once */
};

static void on_fatal(const struct error *failure, void *context)
{
    struct server *server = context;

    error_format(server->fatal, failure->code, "%s", failure->message);
    event_base_loopbreak(server->loop);
}

/* Stores the current problem for `cdi sync`, which only reads the spec. NULL means that the spec is up to
 * date. */
static void record_problem(const struct server *server, const char *problem)
{
    ERROR(err);

    if ((problem ? file_replace(server->dir->problem, problem, 0644, FILE_VOLATILE, &err)
                 : file_remove(server->dir->problem, &err)) < 0)
        log_error("%s", err.message);
}

static void on_overdue(void *context)
{
    CLEANUP_FREE char *problem = xasprintf("NVML did not answer within %d s", READER_DEADLINE_MS / 1000);

    log_warning("%s, so a reader gets the last spec", problem);
    record_problem(context, problem);
}

static void log_problems(struct server *server, const struct spec_check_result *result)
{
    CLEANUP_FREE char *text = NULL;

    if (result->failure.message)
        text = xasprintf("the spec stays as it was: %s", result->failure.message);
    else if (result->problems.count)
        text = strings_join(&result->problems, "\n");
    if (streq(text, server->logged))
        return;
    replace_string(&server->logged, text);
    if (text)
        log_warning("%s", text);
    else
        log_info("every card answers again");
}

static void on_checked(const struct spec_check_result *result, void *context)
{
    struct server *server = context;
    ERROR(err);

    record_problem(server, result->failure.message);
    log_problems(server, result);

    int published = result->spec ? readers_publish(server->readers, result->spec, &err) : 0;

    if (published < 0)
        on_fatal(&err, server);
    if (published > 0)
        log_info("wrote %s for driver %s", server->dir->link, result->driver_version);
    readers_check_ends(server->readers);
    spec_dir_end_turn(server->dir); /* `cdi sync` waits for the first check */
    systemd_ready();

    server->checking = false;
    server->failures = !result->spec || result->problems.count ? server->failures + 1 : 0;
    if (readers_need_check(server->readers))
        timer_set(server->retry, 0);
    else if (server->failures)
        timer_set(server->retry, backoff_ms(server->failures, RETRY_FIRST_MS, RETRY_MAX_MS));
}

static void check(void *context)
{
    struct server *server = context;

    if (server->checking)
        return;
    server->checking = true;
    timer_cancel(server->retry);
    readers_check_begins(server->readers);
    spec_checker_check(server->checker);
}

static void look_for_conflicts(struct server *server)
{
    CLEANUP(strings_clear) strings paths = spec_dir_neighbours(server->dir);
    CLEANUP(text_clear) struct text fingerprint = {0};
    ERROR(conflict);

    VEC_FOREACH(path, &paths)
        fingerprint_add_file(&fingerprint, *path);
    if (streq(fingerprint.data, server->neighbour_fingerprint))
        return;
    replace_string(&server->neighbour_fingerprint, fingerprint.data);
    if (spec_dir_check_conflicts(server->dir, &conflict) < 0)
        log_error("%s", conflict.message);
}

static void on_poll(void *context)
{
    struct server *server = context;
    ERROR(err);

    if (readers_keep_in_place(server->readers, &err) < 0) {
        on_fatal(&err, server);
        return;
    }
    if (!server->checking &&
        (spec_checker_sees_change(server->checker) || spec_checker_suspects_switch(server->checker)))
        check(server);
    look_for_conflicts(server);
    timer_set(server->poll, POLL_MS);
}

/* Blocks readers of the spec that an earlier server left, until our first check has confirmed it. */
static int take_over(struct server *server, struct error *err)
{
    CLEANUP(text_clear) struct text spec = {0};
    ERROR(none);

    if (file_read(server->dir->spec, SPEC_SIZE_LIMIT, &spec, &none) < 0 || !*spec.data)
        return 0;
    return readers_publish(server->readers, spec.data, err);
}

int cdi_serve(const struct spec_source *source, const char *directory, struct error *err)
{
    CLEANUP(spec_dir_close) struct spec_dir dir = {0};
    int locked = spec_dir_open(directory, &dir, err);

    if (locked <= 0)
        return locked < 0 ? -1 : error_set(err, "another server already keeps %s", dir.link);

    CLEANUP(loop_freep) struct event_base *loop = loop_new();
    struct server server = {.loop = loop, .dir = &dir, .fatal = err};
    struct event *watchdog = systemd_watchdog_new(loop);

    server.checker = spec_checker_new(loop, source, on_checked, &server);
    server.readers =
        readers_new(loop, &dir, &(struct readers_handlers){check, on_overdue, on_fatal, &server});
    server.poll = timer_new(loop, on_poll, &server);
    server.retry = timer_new(loop, check, &server);

    if (take_over(&server, err) >= 0) {
        timer_set(server.poll, 0);
        loop_run(loop);
    }

    readers_free(server.readers);
    timer_free(server.poll);
    timer_free(server.retry);
    if (watchdog)
        event_free(watchdog);
    spec_checker_free(server.checker);
    free(server.neighbour_fingerprint);
    free(server.logged);
    return err->message ? -1 : 0;
}
