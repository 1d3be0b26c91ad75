#include "view/status.h"

#include "cli/cluster_watch.h"
#include "cli/terminal.h"
#include "core/budget/quota.h"
#include "core/reconcile/cached_objects.h"
#include "view/budgets.h"

#include <signal.h>
#include <stdio.h>

#define CLEAR_SCREEN "\033[H\033[J"

DEFINE_CLEANUP(struct event *, event_free)

static struct cluster_options connection;
static struct status_scope scope;
static const char *output = "text";
static bool keep_watching, all_namespaces;

struct display {
    const struct cluster_client *client;
    char *shown; /* the last frame */
};

static char *draw(const struct cluster_client *client, const struct snapshot *snapshot,
                  const struct terminal *terminal)
{
    const struct status_style style = {.home =
                                           scope.namespace ? scope.namespace : kube_namespace(client->kube),
                                       .width = terminal->width,
                                       .colour = terminal->colour,
                                       .ascii = terminal->ascii};

    return status_draw(snapshot, &scope, &style);
}

/* Prints only as many lines as fit, because a frame that scrolled could not be drawn over. */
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

static void show_again(const struct snapshot *snapshot, void *context)
{
    struct display *display = context;
    struct terminal terminal = terminal_inspect();
    json_auto_t *json = streq(output, "json") ? status_to_json(snapshot, &scope) : NULL;
    CLEANUP_FREE char *frame = json ? json_print(json) : draw(display->client, snapshot, &terminal);

    if (streq(frame, display->shown))
        return;
    if (json)
        print_json(json, true);
    else if (terminal.interactive)
        print_screenful(frame, terminal.height);
    else
        printf("%s%s", display->shown ? "\n" : "", frame);
    if (fflush(stdout) != 0)
        event_base_loopbreak(display->client->loop);
    replace_string(&display->shown, frame);
}

static void on_resize(UNUSED evutil_socket_t signal_number, UNUSED short events, void *context)
{
    struct cluster_watch *watch = context;
    struct display *display = watch->context;

    if (terminal_inspect().interactive)
        replace_string(&display->shown, NULL);
    cluster_watch_wake(watch);
}

static int keep_showing(const struct cluster_client *client, struct object_lists *lists, struct error *err)
{
    struct display display = {client, NULL};
    CLEANUP(cluster_watch_close)
    struct cluster_watch watch = {.on_snapshot = show_again, .context = &display};
    CLEANUP(event_freep)
    struct event *resize = allocated(evsignal_new(client->loop, SIGWINCH, on_resize, &watch));

    if (cluster_watch_open(&watch, client, lists, err) < 0)
        return -1;
    evsignal_add(resize, NULL);
    loop_run(client->loop);
    free(display.shown);
    return 0;
}

/* A user who may not list all quotas sees those of the context's namespace, or none. */
static json_t *fetch_budgets(const struct cluster_client *client)
{
    CLEANUP_FREE char *own = kube_path("/api/v1/namespaces/%s/resourcequotas",
                                       scope.namespace ? scope.namespace : kube_namespace(client->kube));
    CLEANUP(kube_listing_clear)
    struct kube_listing list = {.path = scope.namespace ? own : "/api/v1/resourcequotas",
                                .keep = trim_budget};

    if (!scope.node)
        kube_list_many(client->kube, &list, 1);
    if (list.failure.code == HTTP_STATUS_FORBIDDEN && !scope.namespace) {
        kube_listing_clear(&list);
        list = (struct kube_listing){.path = own, .keep = trim_budget};
        kube_list_many(client->kube, &list, 1);
    }
    return objects_by_key(list.items);
}

static int show_once(const struct cluster_client *client, struct object_lists *lists, struct error *err)
{
    object_lists_fetch(lists, client);
    if (object_lists_check(lists, OBJECTS_RESOURCE_SLICES, err) < 0 ||
        object_lists_check(lists, OBJECTS_CLAIMS, err) < 0)
        return -1;

    CLEANUP(snapshot_clear) struct snapshot snapshot = object_lists_to_snapshot(lists);
    struct terminal terminal = terminal_inspect();
    json_auto_t *json = streq(output, "json") ? status_to_json(&snapshot, &scope) : NULL;
    CLEANUP_FREE char *page = json ? NULL : draw(client, &snapshot, &terminal);
    json_auto_t *budgets = fetch_budgets(client);
    CLEANUP(strings_clear) strings lines = budgets_format(budgets);

    if (json) {
        json_object_set_new(json, "budgets", lines.count ? budgets_to_json(budgets) : NULL);
        print_json(json, false);
        return 0;
    }
    fputs(page, stdout);
    VEC_FOREACH(line, &lines)
        printf("%s  %s\n", line == lines.items ? "\nBudgets\n" : "", *line);
    return 0;
}

static int run(const strings *operands, struct error *err)
{
    CLEANUP(cluster_client_close) struct cluster_client client = {0};

    if (operands->count + (scope.node != NULL) > 1)
        return error_set(err, "name one node, or none for the whole cluster");
    if (operands->count)
        scope.node = operands->items[0];
    if (all_namespaces)
        scope.namespace = NULL;
    if (cluster_client_open(&connection, &client, err) < 0)
        return -1;
    /* A user who may not read nodes may still see their cards. */
    if (scope.node && cluster_client_get_node(&client, scope.node, NULL, err) < 0 &&
        err->code != HTTP_STATUS_FORBIDDEN)
        return -1;
    error_clear(err);

    CLEANUP(object_lists_clear) struct object_lists lists = object_lists_make(scope.node);

    return keep_watching ? keep_showing(&client, &lists, err) : show_once(&client, &lists, err);
}

const struct command status_command = {
    .name = "status",
    .summary = "Show each card, the pods on it and what is free",
    .operands = "[NODE]",
    .examples = "  gpucarve status\n"
                "  gpucarve status gpu-node-1 --watch\n"
                "  kubectl gpucarve status --context staging -o json\n",
    .options =
        (const struct cli_option[]){
            {"node", "NAME", "Only this node", .text = &scope.node},
            {"namespace", "NAME", "Only the cards that this namespace's pods use", .text = &scope.namespace,
             .letter = 'n'},
            {"all-namespaces", NULL, "Every card (the default)", .flag = &all_namespaces, .letter = 'A'},
            {"watch", NULL, "Redraw after each change", .flag = &keep_watching, .letter = 'w'},
            OUTPUT_OPTION(output),
            CLUSTER_OPTIONS(connection),
            {0},
        },
    .run = run,
};
