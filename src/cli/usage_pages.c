#include "cli/usage_pages.h"

#include "cli/chart_objects.h"
#include "view/top.h"

/* That of the install instructions, for a user who may not read the chart's ClusterRoleBinding. */
#define USUAL_NAMESPACE "gpucarve"
#define DAEMON_SELECTOR CHART_SELECTOR ",app.kubernetes.io/component in (node,device-plugin)"
/* A daemon answers within two seconds. */
#define DEADLINE_MS 10000
#define OPEN_MAX 128

struct survey {
    struct kube *kube;
    const char *namespace;
    json_t *answers;
    size_t open, answered;
    struct error refusal; /* for want of a right */
};

struct question {
    struct survey *survey;
    const char *node;
};

static json_t *trim_daemon_pod(json_t *pod)
{
    if (!chart_component_of_pod(pod) || !json_string_at(pod, "spec.nodeName"))
        return NULL;
    return json_build("{s:O, s:O, s:b}", "name", json_at(pod, "metadata.name"), "node",
                      json_at(pod, "spec.nodeName"), "running",
                      streq(json_string_at(pod, "status.phase"), "Running"));
}

static int hint_at_rights(const char *namespace, struct error *err)
{
    return error_hint(
        err, "ask an admin for the right to list pods and to get pods/proxy in the namespace %s", namespace);
}

static int find_namespace(struct kube *kube, char **out, struct error *err)
{
    if (chart_find_namespace(kube, out, err) < 0 && err->code != HTTP_STATUS_FORBIDDEN)
        return -1;
    error_clear(err);
    if (!*out)
        *out = xstrdup(USUAL_NAMESPACE);
    return 0;
}

/* Gives a pod for each node, by the node's name. A node may also have one that has ended. */
static int list_daemons(const struct survey *survey, const char *node, json_t *out, struct error *err)
{
    CLEANUP_FREE char *fields = node ? kube_path("&fieldSelector=spec.nodeName=%s", node) : xstrdup("");
    CLEANUP_FREE char *all = kube_path("/api/v1/namespaces/%s/pods?limit=500&labelSelector=%s",
                                       survey->namespace, DAEMON_SELECTOR);
    CLEANUP_FREE char *path = xasprintf("%s%s", all, fields);
    CLEANUP(kube_listing_clear) struct kube_listing pods = {.path = path, .keep = trim_daemon_pod};

    kube_list_many(survey->kube, &pods, 1);
    if (pods.failure.message) {
        error_format(err, pods.failure.code, "%s", pods.failure.message);
        return err->code == HTTP_STATUS_FORBIDDEN ? hint_at_rights(survey->namespace, err) : -1;
    }
    JSON_FOREACH(pod, pods.items)
        if (!json_true_at(json_object_get(out, json_string_at(pod, "node")), "running"))
            json_object_set(out, json_string_at(pod, "node"), pod);
    if (json_object_size(out))
        return 0;

    CLEANUP_FREE char *clean = one_line(node ? node : "");

    error_format(err, 0, "the namespace %s has no node daemon%s%s", survey->namespace, node ? " on " : "",
                 clean);
    return error_hint(err, node ? "give --node one of the nodes that gpucarve top nodes lists"
                                : "if there should be one, run \"gpucarve doctor\"");
}

static json_t *answer_of(json_t *page, const struct error *failure)
{
    if (!failure && json_integer_at(page, "version") == USAGE_PAGE_VERSION)
        return json_incref(page);
    if (!failure || failure->code == HTTP_STATUS_NOT_FOUND)
        return json_string("its daemon has just gone, or is of another version of gpucarve");

    CLEANUP_FREE char *reason = xasprintf("its daemon does not answer: %s", failure->message);

    return json_from_text(reason);
}

static void on_page(json_t *page, const struct error *failure, void *context)
{
    CLEANUP_FREE struct question *question = context;
    struct survey *survey = question->survey;
    json_t *answer = answer_of(page, failure);

    if (failure && failure->code == HTTP_STATUS_FORBIDDEN)
        error_format(&survey->refusal, failure->code, "%s", failure->message);
    survey->open--;
    survey->answered += json_is_object(answer);
    json_object_set_new(survey->answers, question->node, answer);
}

/* With no port in the path, the API server takes the pod's first, which is that of the metrics. */
static void ask(struct survey *survey, const char *node, const json_t *pod)
{
    CLEANUP_FREE char *path = kube_path("/api/v1/namespaces/%s/pods/%s/proxy/usage", survey->namespace,
                                        json_string_at(pod, "name"));

    survey->open++;
    kube_call(survey->kube, KUBE_GET, path, NULL, on_page, NEW(struct question, survey, node));
}

/* A call's deadline also runs while it waits for its turn, so the calls are started as others end. */
static void ask_all(struct survey *survey, json_t *daemons)
{
    struct event_base *loop = kube_loop(survey->kube);
    const char *node;
    json_t *pod;

    kube_set_deadline(survey->kube, DEADLINE_MS);
    json_object_foreach(daemons, node, pod) {
        while (survey->open == OPEN_MAX)
            event_base_loop(loop, EVLOOP_ONCE);
        if (json_true_at(pod, "running"))
            ask(survey, node, pod);
        else
            json_object_set_new(survey->answers, node, json_string("its daemon does not run"));
    }
    while (survey->open)
        event_base_loop(loop, EVLOOP_ONCE);
}

int usage_pages_fetch(const struct cluster_client *client, const char *node, json_t **out, struct error *err)
{
    CLEANUP_FREE char *namespace = NULL;
    json_auto_t *daemons = json_object(), *answers = json_object();

    if (find_namespace(client->kube, &namespace, err) < 0)
        return -1;

    struct survey survey = {.kube = client->kube, .namespace = namespace, .answers = answers};

    if (list_daemons(&survey, node, daemons, err) < 0)
        return -1;
    ask_all(&survey, daemons);
    if (survey.refusal.message) {
        *err = survey.refusal;
        return hint_at_rights(namespace, err);
    }
    if (!survey.answered) {
        void *first = json_object_iter(answers);

        error_format(err, 0, "no node tells its use. %s: %s", json_object_iter_key(first),
                     json_string_value(json_object_iter_value(first)));
        return error_hint(err, "run \"gpucarve doctor\", and check that the API server can reach pods");
    }
    *out = TAKE(answers);
    return 0;
}
