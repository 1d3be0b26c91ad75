/* `gpucarve uninstall`. The node daemons first give their cards back, which can still be cancelled. Then the
 * daemons are stopped, and what they have put in the cluster is removed. */
#include "core/card/uninstall.h"
#include "base/format.h"
#include "cli/chart_objects.h"
#include "cli/drain_request.h"
#include "cli/duration.h"
#include "cli/uninstall_cleanup.h"
#include "cli/uninstall_survey.h"

#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#define NAMES_MAX 20
#define POLL_S 1
/* Pods may run for hours, and each survey lists them all. */
#define PODS_POLL_S 5
/* A node daemon answers a request at once. One that has not within this time is taken to have stopped. */
#define ANSWER_S 15

#define GO_ON_HINT                                                                                           \
    "put that right and run this again, or add --force to go on regardless; \"gpucarve uninstall "           \
    "--cancel\" offers the cards again"

static struct cluster_options connection;
static const char *timeout = "2m";
static bool wait_for_pods, force, cancel;

struct uninstall {
    struct cluster_client client;
    struct uninstall_survey survey;
    int64_t timeout_s;
    char *chart_namespace; /* NULL if the chart is not installed */
    char *request;         /* this run's value of UNINSTALL_ANNOTATION */
};

static void uninstall_clear(struct uninstall *uninstall)
{
    uninstall_survey_clear(&uninstall->survey);
    free(uninstall->chart_namespace);
    free(uninstall->request);
    cluster_client_close(&uninstall->client);
}

static int survey(struct uninstall *uninstall, struct error *err)
{
    return uninstall_survey_take(uninstall->client.kube, uninstall->chart_namespace, uninstall->request,
                                 &uninstall->survey, err);
}

/* Takes over `annotations`, and patches each of gpucarve's nodes with them. */
static int annotate_nodes(const struct uninstall *uninstall, json_t *annotations, struct error *err)
{
    json_auto_t *patch = json_build("{s:{s:o}}", "metadata", "annotations", annotations);
    const char *name;
    json_t *node;

    json_object_foreach(uninstall->survey.nodes, name, node) {
        CLEANUP_FREE char *path = kube_path("/api/v1/nodes/%s", name);

        if (kube_call_now(uninstall->client.kube, KUBE_MERGE_PATCH, path, json_incref(patch), NULL, err) < 0)
            return error_wrap(err, "cannot annotate node %s", name);
    }
    return 0;
}

static int withdraw_request(const struct uninstall *uninstall, struct error *err)
{
    return annotate_nodes(uninstall,
                          json_build("{s:n,s:n}", UNINSTALL_ANNOTATION, UNINSTALL_STATE_ANNOTATION), err);
}

/* Surveys the cluster until `list`, a member of the survey, is empty or `timeout_s` has passed; 0 is
 * never. */
static int wait_until_empty(struct uninstall *uninstall, const strings *list, const char *what,
                            unsigned poll_s, int64_t timeout_s, struct error *err)
{
    CLEANUP_FREE char *said = NULL;
    int64_t deadline_ms = now_ms() + timeout_s * 1000;

    while (list->count && (!timeout_s || now_ms() < deadline_ms)) {
        CLEANUP_FREE char *names = format_list(list, NAMES_MAX);

        if (!streq(names, said))
            say("Waiting for %s: %s.", what, names);
        replace_string(&said, names);
        sleep(poll_s);
        if (survey(uninstall, err) < 0)
            return -1;
    }
    return 0;
}

static int refuse_if_in_use(const struct uninstall_survey *found, struct error *err)
{
    CLEANUP_FREE char *names = format_list(&found->gpu_pods, NAMES_MAX);

    if (!found->gpu_pods.count)
        return 0;
    error_format(err, 0, "GPUs are still in use by %s", names);
    return error_hint(err, "end those pods first, or add --wait to stop offering GPUs and wait for them");
}

static void say_each(const char *prefix, const strings *lines)
{
    VEC_FOREACH(line, lines) {
        CLEANUP_FREE char *safe = printable(*line);

        say("%s %s.", prefix, safe);
    }
}

static int request_cards(struct uninstall *uninstall, struct error *err)
{
    const struct uninstall_survey *found = &uninstall->survey;
    bool requested_before = found->requested;

    if ((!wait_for_pods && refuse_if_in_use(found, err) < 0) ||
        annotate_nodes(uninstall, json_build("{s:s}", UNINSTALL_ANNOTATION, uninstall->request), err) < 0 ||
        wait_until_empty(uninstall, &found->silent, "nodes to answer", POLL_S,
                         MIN(uninstall->timeout_s, ANSWER_S), err) < 0)
        return -1;
    if (wait_for_pods || !found->gpu_pods.count)
        return 0;
    /* The pods of a device plugin that runs on a host count only now that it has answered. */
    if (!requested_before && withdraw_request(uninstall, err) < 0)
        return -1;
    return refuse_if_in_use(found, err);
}

static int give_cards_back(struct uninstall *uninstall, struct error *err)
{
    const struct uninstall_survey *found = &uninstall->survey;

    if ((wait_for_pods &&
         wait_until_empty(uninstall, &found->gpu_pods, "GPU pods to end", PODS_POLL_S, 0, err) < 0) ||
        wait_until_empty(uninstall, &found->unfinished, "nodes to give their cards back", POLL_S,
                         uninstall->timeout_s, err) < 0)
        return -1;
    /* A pod may have been scheduled just before its card closed. */
    if (refuse_if_in_use(found, err) < 0)
        return -1;

    CLEANUP_FREE char *silent = format_list(&found->unfinished, NAMES_MAX);

    say_each("Left alone on", &found->kept);
    say_each("Not given back on", &found->failed);
    if (found->unfinished.count)
        say("Not given back on %s: the node daemon has not finished within %s.", silent, timeout);
    if (force || (!found->failed.count && !found->unfinished.count))
        return 0;
    error_format(err, 0, "some cards are not as gpucarve found them, so nothing has been removed");
    return error_hint(err, GO_ON_HINT);
}

/* This command cannot stop a daemon that is not a pod, and one that kept running would take its cards
 * again. */
static int refuse_if_host_daemons_run(const struct uninstall_survey *found, struct error *err)
{
    if (!found->host_nodes.count)
        return 0;

    CLEANUP_FREE char *names = format_list(&found->host_nodes, NAMES_MAX);

    error_format(err, 0, "gpucarve runs outside a pod on %s, so nothing has been removed", names);
    return error_hint(err, "stop its services there, and the controller's, and then run this again");
}

static int remove_from_cluster(struct uninstall *uninstall, struct error *err)
{
    const struct uninstall_survey *found = &uninstall->survey;
    struct kube *kube = uninstall->client.kube;
    const char *name;
    json_t *node;

    if (uninstall_delete_workloads(kube, uninstall->chart_namespace, err) < 0 ||
        wait_until_empty(uninstall, &found->chart_pods, "gpucarve's pods to end", POLL_S,
                         uninstall->timeout_s, err) < 0)
        return -1;
    if (found->chart_pods.count && !force) {
        error_format(err, 0, "gpucarve's pods have not ended within %s", timeout);
        return error_hint(err, "run this again, or add --force if their nodes are down for good");
    }
    if (uninstall_delete_objects(kube, err) < 0)
        return -1;
    json_object_foreach(found->nodes, name, node)
        if (uninstall_clean_node(kube, node, err) < 0)
            return -1;
    say("Took gpucarve's labels and annotations off %zu node%s.", json_object_size(found->nodes),
        PLURAL(json_object_size(found->nodes)));
    say("If the chart is installed, finish with \"helm uninstall\".");
    return 0;
}

static char *new_request(void)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    return xasprintf("%lld.%09ld", (long long)now.tv_sec, now.tv_nsec);
}

static int run(UNUSED const strings *operands, struct error *err)
{
    CLEANUP(uninstall_clear) struct uninstall uninstall = {.request = new_request()};

    if (duration_parse("timeout", timeout, 1, &uninstall.timeout_s, err) < 0 ||
        cluster_client_open(&connection, &uninstall.client, err) < 0 ||
        chart_find_namespace(uninstall.client.kube, &uninstall.chart_namespace, err) < 0 ||
        survey(&uninstall, err) < 0)
        return -1;
    if (cancel)
        return withdraw_request(&uninstall, err);
    if (request_cards(&uninstall, err) < 0 || give_cards_back(&uninstall, err) < 0 ||
        refuse_if_host_daemons_run(&uninstall.survey, err) < 0)
        return -1;
    return remove_from_cluster(&uninstall, err);
}

const struct command uninstall_command = {
    .name = "uninstall",
    .summary = "Give the cards back as they were found, and remove gpucarve from the cluster",
    .examples = "  gpucarve uninstall\n"
                "  gpucarve uninstall --wait\n",
    .options =
        (const struct cli_option[]){
            {"wait", NULL, "Stop offering GPUs, and wait for the pods that have them to end",
             .flag = &wait_for_pods},
            {"force", NULL, "Go on even if a card cannot be given back; it never ends a pod", .flag = &force},
            {"cancel", NULL, "Offer the cards again after an uninstall that has stopped", .flag = &cancel},
            {"timeout", "TIME", "How long to wait for gpucarve's own daemons", .text = &timeout},
            CLUSTER_OPTIONS(connection),
            {0},
        },
    .run = run,
};
