#include "base/format.h"
#include "cli/terminal.h"
#include "cli/why_pod.h"
#include "view/why_workload.h"

#include <stdio.h>

/* The most pods of a workload that are examined for one with a problem. */
#define PODS_EXAMINED_MAX 16

static struct cluster_options connection;
static const char *namespace, *output = "text";

/* `pod` and `workload` may each be NULL. */
static void print_answer(const struct why_answer *answer, const char *home, const json_t *pod,
                         const struct workload *workload)
{
    CLEANUP(text_clear) struct text lines = {0};
    json_auto_t *json = why_answer_to_json(answer, pod);

    if (workload) {
        json_object_set_new(json, "namespace", json_from_text(home));
        json_object_set_new(
            json, "workload",
            json_build("{s:s, s:o}", "kind", workload->kind->name, "name", json_from_text(workload->name)));
    }
    text_add_wrapped(&lines, answer->text.data, 0, terminal_inspect().width);
    if (answer->command)
        text_add(&lines, "  %s\n", answer->command);
    if (streq(output, "json"))
        print_json(json, false);
    else
        fputs(lines.data, stdout);
}

static int answer_for_pod(const struct cluster_client *client, const char *home, json_t *pod,
                          struct error *err)
{
    CLEANUP(why_answer_clear) struct why_answer answer = {0};
    CLEANUP(workload_clear) struct workload owner = {0};
    ERROR(ignored);
    bool has_owner = !json_at(pod, "spec.nodeName") && deployment_of_pod(pod, &owner) &&
                     get_workload(client->kube, home, &owner, &ignored) == 0;

    if (explain_pod(client, pod, has_owner ? &owner : NULL, &answer, err) < 0)
        return -1;
    print_answer(&answer, home, pod, NULL);
    return 0;
}

/* Explains the first pod that has a problem, or else the first. Pods may go meanwhile, even all. */
static int explain_worst_pod(const struct cluster_client *client, const char *home,
                             const struct workload *workload, json_t *events, json_t **worst,
                             struct why_answer *out, struct error *err)
{
    CLEANUP(strings_clear) strings names = why_workload_suspects(workload, events);

    for (size_t i = 0; i < names.count && i < PODS_EXAMINED_MAX && !(*worst && why_found_problem(out)); i++) {
        CLEANUP(why_answer_clear) struct why_answer answer = {0};
        json_auto_t *pod = NULL;

        if (get_pod(client->kube, home, names.items[i], &pod, err) < 0) {
            if (err->code != HTTP_STATUS_NOT_FOUND)
                return -1;
            error_clear(err);
            continue;
        }
        if (explain_pod(client, pod, workload, &answer, err) < 0)
            return -1;
        if (!*worst || why_found_problem(&answer)) {
            why_answer_clear(out);
            *out = answer;
            answer = (struct why_answer){0};
            json_decref(*worst);
            *worst = TAKE(pod);
        }
    }
    return *worst ? 0 : error_set(err, "the workload's pods went while they were read; try again");
}

static int answer_for_workload(const struct cluster_client *client, const char *home,
                               const struct workload_kind *kind, const char *name, struct error *err)
{
    CLEANUP(why_answer_clear) struct why_answer answer = {0};
    CLEANUP(workload_clear) struct workload workload = {.kind = kind, .name = xstrdup(name)};
    CLEANUP_FREE char *path = kube_path("/api/v1/namespaces/%s/events?fieldSelector=type=Warning", home);
    CLEANUP(kube_listing_clear) struct kube_listing events = {.path = path, .keep = trim_workload_event};
    json_auto_t *pod = NULL;

    if (get_workload(client->kube, home, &workload, err) < 0)
        return -1;
    kube_list_many(client->kube, &events, 1);
    if (!why_workload_lacks_pods(&workload, events.items, &answer)) {
        if (explain_worst_pod(client, home, &workload, events.items, &pod, &answer, err) < 0)
            return -1;
        why_workload_summarize(&workload, &answer);
    }
    print_answer(&answer, home, pod, &workload);
    return 0;
}

/* A pod's events outlast it, and may say why it went. */
static int fail_for_missing_pod(struct kube *kube, const char *home, const char *name, struct error *err)
{
    CLEANUP_FREE char *path =
        kube_path("/api/v1/namespaces/%s/events?fieldSelector=involvedObject.kind=Pod,involvedObject.name=%s",
                  home, name);
    CLEANUP_FREE char *clean_home = printable(home), *clean_name = printable(name);
    json_auto_t *events = NULL;
    ERROR(ignored);

    kube_list_now(kube, path, &events, &ignored);

    const char *cause = eviction_cause(json_at(events, "items"));
    CLEANUP_FREE char *clean_cause = cause ? printable(cause) : NULL;

    error_format(err, 0, "namespace \"%s\" has no pod \"%s\"", clean_home, clean_name);
    if (cause)
        return error_hint(err, "it had one, whose events say: %s", clean_cause);
    return error_hint(
        err, "name its namespace with -n; for a workload, write its kind too, as in deployment/NAME");
}

/* The operand is POD, KIND/NAME as kubectl prints it, or NAMESPACE/POD as gpucarve status does. A namespace
 * may be named like a kind, so a pod is looked for first. */
static int run(const strings *operands, struct error *err)
{
    if (operands->count != 1)
        return error_set(err, "name one pod or workload, as in: gpucarve why trainer-0 -n research");

    CLEANUP(cluster_client_close) struct cluster_client client = {0};
    const char *operand = operands->items[0], *slash = strchr(operand, '/');
    const char *name = slash ? slash + 1 : operand;
    CLEANUP_FREE char *prefix = slash ? xstrndup(operand, (size_t)(slash - operand)) : xstrdup("pod");
    const struct workload_kind *kind = workload_kind_named(prefix);
    json_auto_t *pod = NULL;

    if (!*name || !*prefix || strchr(name, '/'))
        return error_set(err, "write POD, NAMESPACE/POD or KIND/NAME, as in: gpucarve why deployment/web");
    if (cluster_client_open(&connection, &client, err) < 0)
        return -1;

    const char *chosen = namespace ? namespace : kube_namespace(client.kube);
    const char *home = streq(prefix, "pod") || streq(prefix, "pods") ? chosen : prefix;

    if (get_pod(client.kube, home, name, &pod, err) == 0)
        return answer_for_pod(&client, home, pod, err);
    if (kind && (err->code == HTTP_STATUS_NOT_FOUND || err->code == HTTP_STATUS_FORBIDDEN)) {
        error_clear(err);
        return answer_for_workload(&client, chosen, kind, name, err);
    }
    return err->code == HTTP_STATUS_NOT_FOUND ? fail_for_missing_pod(client.kube, home, name, err) : -1;
}

const struct command why_command = {
    .name = "why",
    .summary = "Say what a pod or a workload got, or why it waits",
    .operands = "POD | KIND/NAME",
    .examples = "  gpucarve why trainer-0\n"
                "  gpucarve why deployment/web\n"
                "  kubectl gpucarve why trainer-0 -n research -o json\n",
    .options =
        (const struct cli_option[]){
            {"namespace", "NAME", "Its namespace (default: that of the context)", .text = &namespace,
             .letter = 'n'},
            OUTPUT_OPTION(output),
            CLUSTER_OPTIONS(connection),
            {0},
        },
    .run = run,
};
