#include "view/status.h"

#include "cli/cluster_watch.h"
#include "cli/terminal.h"

#include <signal.h>
#include <stdio.h>

#define CLEAR_SCREEN "\033[H\033[J"

DEFINE_CLEANUP(struct event *, event_free)

static struct session_options connection;
static struct status_scope scope;
static const char *output = "text";
static bool watch, all_namespaces;

struct show {
    const struct session *session;
    char *shown; /* the last frame */
};

static char *draw(const struct session *session, const struct fleet *fleet, const struct terminal *terminal)
{
    const struct status_style style = {.home =
                                           scope.namespace ? scope.namespace : kube_namespace(session->kube),
                                       .width = terminal->width,
                                       .colour = terminal->colour,
                                       .ascii = terminal->ascii};

    return status_draw(fleet, &scope, &style);
}

/* A picture that scrolled could not be drawn over. */
static void print_screenful(const char *frame, size_t height)
{
    size_t lines = 0, shown = 0;

    for (const char *at = frame; *at; at++)
        if (*at == '\n' && ++lines + 2 <= height)
            shown = (size_t)(at + 1 - frame);
    if (height < 2 || lines < height)
        printf(CLEAR_SCREEN "%s", frame);
    else
        printf(CLEAR_SCREEN "%.*s(%zu more lines; see --node)\n", (int)shown, frame, lines + 2 - height);
}

static void show_again(const struct fleet *fleet, void *context)
{
    struct show *show = context;
    struct terminal terminal = terminal_inspect();
    json_auto_t *json = streq(output, "json") ? status_to_json(fleet, &scope) : NULL;
    CLEANUP_FREE char *frame = json ? json_print(json) : draw(show->session, fleet, &terminal);

    if (streq(frame, show->shown))
        return;
    if (json)
        print_json(json, true);
    else if (terminal.interactive)
        print_screenful(frame, terminal.height);
    else
        printf("%s%s", show->shown ? "\n" : "", frame);
    if (fflush(stdout) != 0)
        event_base_loopbreak(show->session->loop);
    replace_string(&show->shown, frame);
}

static void on_resize(UNUSED evutil_socket_t signal_number, UNUSED short events, void *context)
{
    struct lookout *lookout = context;
    struct show *show = lookout->context;

    if (terminal_inspect().interactive)
        replace_string(&show->shown, NULL);
    lookout_wake(lookout);
}

static int keep_showing(const struct session *session, struct rolls *rolls, struct error *err)
{
    struct show show = {session, NULL};
    CLEANUP(lookout_close) struct lookout lookout = {.look = show_again, .context = &show};
    CLEANUP(event_freep)
    struct event *resize = allocated(evsignal_new(session->loop, SIGWINCH, on_resize, &lookout));

    if (lookout_open(&lookout, session, rolls, err) < 0)
        return -1;
    evsignal_add(resize, NULL);
    loop_run(session->loop);
    free(show.shown);
    return 0;
}

static int show_once(const struct session *session, struct rolls *rolls, struct error *err)
{
    rolls_gather(rolls, session);
    if (rolls_check(rolls, ROLL_RESOURCE_SLICES, err) < 0 || rolls_check(rolls, ROLL_CLAIMS, err) < 0)
        return -1;

    CLEANUP(fleet_clear) struct fleet fleet = rolls_to_fleet(rolls);
    struct terminal terminal = terminal_inspect();
    json_auto_t *json = streq(output, "json") ? status_to_json(&fleet, &scope) : NULL;
    CLEANUP_FREE char *picture = json ? NULL : draw(session, &fleet, &terminal);

    if (json)
        print_json(json, false);
    else
        fputs(picture, stdout);
    return 0;
}

static int run(const strings *operands, struct error *err)
{
    CLEANUP(session_close) struct session session = {0};

    if (operands->count + (scope.node != NULL) > 1)
        return error_set(err, "name one node, or none for the whole cluster");
    if (operands->count)
        scope.node = operands->items[0];
    if (all_namespaces)
        scope.namespace = NULL;
    if (session_open(&connection, &session, err) < 0)
        return -1;
    /* A user who may not read nodes may still see their cards. */
    if (scope.node && session_get_node(&session, scope.node, NULL, err) < 0 &&
        err->code != HTTP_STATUS_FORBIDDEN)
        return -1;
    error_clear(err);

    CLEANUP(rolls_clear) struct rolls rolls = rolls_make(scope.node);

    return watch ? keep_showing(&session, &rolls, err) : show_once(&session, &rolls, err);
}

const struct command status_command = {
    .name = "status",
    .summary = "Show each card, the pods on it and the room that is left",
    .operands = "[NODE]",
    .examples = "  gpucarve status\n"
                "  gpucarve status gpu-node-1 --watch\n"
                "  kubectl gpucarve status --context staging -o json\n",
    .options =
        (const struct cli_option[]){
            {"node", "NAME", "Only this node", .text = &scope.node},
            {"namespace", "NAME", "Only the cards that its pods use", .text = &scope.namespace,
             .letter = 'n'},
            {"all-namespaces", NULL, "Every card, as is the default", .flag = &all_namespaces, .letter = 'A'},
            {"watch", NULL, "Show it again at each change", .flag = &watch, .letter = 'w'},
            OUTPUT_OPTION(output),
            SESSION_OPTIONS(connection),
            {0},
        },
    .run = run,
};
