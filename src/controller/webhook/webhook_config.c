#include "controller/webhook/webhook_config.h"

#include "core/admission/kueue_workload.h"
#include "core/admission/match_conditions.h"
#include "core/cluster/label_selector.h"

#include <event2/http.h>

#define SERVICE_PORT 443
#define WEBHOOK_FOR_PODS "pods.gpucarve.io"
#define FILTER_NAME "asks-for-a-gpu"
#define TIMEOUT_S 10
#define WARNING_TIMEOUT_S 2
/* The annotation that holds the namespaceSelector as the controller last wrote it, without others' terms. */
#define KEY_OWN_SELECTOR KEY_PREFIX "namespace-selector"
/* The annotation that asks AKS not to edit the selectors. */
#define KEY_AKS_OPT_OUT "admissions.enforcer/disabled"

static json_t *own_selector(const struct controller_options *options)
{
    return options->namespace_selector ? json_incref(options->namespace_selector) : json_object();
}

DEFINE_CLEANUP(struct evhttp_uri *, evhttp_uri_free)

static bool is_dns_label(const char *name)
{
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-");

    return length > 0 && length <= 63 && !name[length];
}

int registration_host(const struct controller_options *options, char **out, struct error *err)
{
    if (!is_dns_label(options->namespace))
        return error_set(err, "\"%s\" is not the name of a namespace", options->namespace);
    if (options->service) {
        if (!is_dns_label(options->service))
            return error_set(err, "\"%s\" is not the name of a Service", options->service);
        *out = xasprintf("%s.%s.svc", options->service, options->namespace);
        return 0;
    }

    CLEANUP(evhttp_uri_freep) struct evhttp_uri *uri = evhttp_uri_parse(options->url);
    const char *host = uri ? evhttp_uri_get_host(uri) : NULL;

    if (!host || !*host || strchr(host, ',') || !streq(evhttp_uri_get_scheme(uri), "https") ||
        strpbrk(options->url + strlen("https://"), "/?#@"))
        return error_set(err, "\"%s\" is not of the form https://HOST:PORT", options->url);
    *out = *host == '[' ? xstrndup(host + 1, strlen(host) - 2) : xstrdup(host);
    return 0;
}

static json_t *client_config(const struct controller_options *options, const char *path,
                             const char *ca_bundle)
{
    if (options->url)
        return json_build("{s:s+, s:s}", "url", options->url, path, "caBundle", ca_bundle);
    return json_build("{s:{s:s, s:s, s:s, s:i}, s:s}", "service", "namespace", options->namespace, "name",
                      options->service, "path", path, "port", SERVICE_PORT, "caBundle", ca_bundle);
}

/* Takes over `operations` and `resources`. */
static json_t *rule(json_t *operations, const char *group, json_t *resources)
{
    return json_build("{s:o, s:[s], s:[s], s:o, s:s}", "operations", operations, "apiGroups", group,
                      "apiVersions", "v1", "resources", resources, "scope", "Namespaced");
}

static json_t *condition(const char *name, const char *expression)
{
    return json_build("{s:s, s:s}", "name", name, "expression", expression);
}

/* Adds what the entries have in common to `webhook`, and gives it back. */
static json_t *complete(json_t *webhook, const struct controller_options *options, const char *path,
                        const char *filter, const char *ca_bundle)
{
    CLEANUP_FREE char *not_own =
        xasprintf("request.namespace != '%s' || "
                  "object.?metadata.?labels[?'app.kubernetes.io/name'].orValue('') != 'gpucarve'",
                  options->namespace);

    json_object_update_new(
        webhook,
        json_build(
            "{s:o, s:[s], s:s, s:s, s:o, s:{}, s:i, s:[o, o, o]}", "clientConfig",
            client_config(options, path, ca_bundle), "admissionReviewVersions", "v1", "sideEffects", "None",
            "matchPolicy", "Equivalent", "namespaceSelector", own_selector(options), "objectSelector",
            "timeoutSeconds", TIMEOUT_S, "matchConditions", condition(FILTER_NAME, filter),
            condition("is-not-gpucarve", not_own),
            /* A static pod runs from the node's file, whatever becomes of its mirror. */
            condition("is-no-mirror",
                      "!('kubernetes.io/config.mirror' in object.?metadata.?annotations.orValue({}))")));
    return webhook;
}

static json_t *for_pods(const struct controller_options *options, const char *ca_bundle)
{
    CLEANUP_FREE char *filter = filter_for_pods(&options->leave, &options->peers);

    return complete(json_build("{s:s, s:[o], s:s, s:s}", "name", WEBHOOK_FOR_PODS, "rules",
                               rule(json_build("[s]", "CREATE"), "", json_build("[s]", "pods")),
                               "failurePolicy", "Fail", "reinvocationPolicy", "IfNeeded"),
                    options, PATH_PODS, filter, ca_bundle);
}

/* Without it, the API server refuses the manifest of a rewritten pod as a change to its limits. */
static json_t *for_pod_updates(const struct controller_options *options, const char *ca_bundle)
{
    CLEANUP_FREE char *filter = filter_for_pod_updates();

    return complete(json_build("{s:s, s:[o], s:s, s:s}", "name", "pod-updates.gpucarve.io", "rules",
                               rule(json_build("[s]", "UPDATE"), "", json_build("[s]", "pods")),
                               "failurePolicy", "Ignore", "reinvocationPolicy", "Never"),
                    options, PATH_POD_UPDATES, filter, ca_bundle);
}

/* It only brings a refusal forward from the pods to kubectl apply, so an outage need not block workloads. */
static json_t *for_workloads(const struct controller_options *options, const char *ca_bundle)
{
    CLEANUP_FREE char *filter = filter_for_workloads(&options->leave, &options->peers);
    json_auto_t *writes = json_build("[s, s]", "CREATE", "UPDATE");
    json_t *rules = json_build(
        "[o, o, o]",
        rule(json_incref(writes), "apps",
             json_build("[s, s, s, s]", "deployments", "replicasets", "statefulsets", "daemonsets")),
        rule(json_incref(writes), "batch", json_build("[s, s]", "jobs", "cronjobs")),
        rule(json_incref(writes), "", json_build("[s]", "replicationcontrollers")));

    return complete(json_build("{s:s, s:o, s:s, s:s}", "name", "workloads.gpucarve.io", "rules", rules,
                               "failurePolicy", "Ignore", "reinvocationPolicy", "Never"),
                    options, PATH_WORKLOADS, filter, ca_bundle);
}

/* It only warns, so the pods of KAI and Volcano must not depend on it. */
static json_t *for_left_pods(const struct controller_options *options, const char *ca_bundle)
{
    CLEANUP_FREE char *filter = filter_for_left_pods(&options->leave, &options->peers);
    json_t *webhook = complete(json_build("{s:s, s:[o], s:s, s:s}", "name", "left-pods.gpucarve.io", "rules",
                                          rule(json_build("[s]", "CREATE"), "", json_build("[s]", "pods")),
                                          "failurePolicy", "Ignore", "reinvocationPolicy", "Never"),
                               options, PATH_PODS, filter, ca_bundle);

    json_object_set_new(webhook, "timeoutSeconds", json_integer(WARNING_TIMEOUT_S));
    return webhook;
}

static json_t *only_in(json_t *webhook, json_t *namespaces)
{
    json_object_set_new(webhook, "namespaceSelector",
                        json_build("{s:[{s:s, s:s, s:O}]}", "matchExpressions", "key",
                                   "kubernetes.io/metadata.name", "operator", "In", "values", namespaces));
    return webhook;
}

/* The budget holds without this gate, so an outage need not refuse the pods. */
static json_t *for_pods_with_claims(const struct controller_options *options, const char *ca_bundle)
{
    return complete(json_build("{s:s, s:[o], s:s, s:s}", "name", "budget-pods.gpucarve.io", "rules",
                               rule(json_build("[s]", "CREATE"), "", json_build("[s]", "pods")),
                               "failurePolicy", "Ignore", "reinvocationPolicy", "Never"),
                    options, PATH_BUDGET_PODS, "has(object.spec.resourceClaims)", ca_bundle);
}

/* It has none of the usual exceptions, since a tenant can write a claim's labels and annotations. */
static json_t *for_allocations(const struct controller_options *options, const char *ca_bundle)
{
    json_t *webhook = complete(
        json_build(
            "{s:s, s:[o], s:s, s:s}", "name", "allocations.gpucarve.io", "rules",
            rule(json_build("[s]", "UPDATE"), "resource.k8s.io", json_build("[s]", "resourceclaims/status")),
            "failurePolicy", "Fail", "reinvocationPolicy", "Never"),
        options, PATH_ALLOCATIONS,
        "!oldObject.?status.?allocation.hasValue() && "
        "object.?status.?allocation.?devices.?results.orValue([]).exists(r, r.driver == '" DRIVER_NAME "')",
        ca_bundle);

    json_object_set_new(webhook, "matchConditions",
                        json_build("[O]", json_array_get(json_at(webhook, "matchConditions"), 0)));
    return webhook;
}

/* A Workload that passed unseen could be charged too little. Kueue tries again after a failure. */
static json_t *for_kueue(const struct controller_options *options, const char *ca_bundle)
{
    CLEANUP_FREE char *pod_filter = filter_for_pods(&options->leave, &options->peers);
    CLEANUP_FREE char *filter = filter_for_kueue_workloads(pod_filter);
    json_t *writes =
        rule(json_build("[s, s]", "CREATE", "UPDATE"), KUEUE_GROUP, json_build("[s]", "workloads"));

    json_object_set_new(writes, "apiVersions", json_build("[s]", "*"));
    return complete(json_build("{s:s, s:[o], s:s, s:s}", "name", "kueue.gpucarve.io", "rules", writes,
                               "failurePolicy", "Fail", "reinvocationPolicy", "Never"),
                    options, PATH_WORKLOADS, filter, ca_bundle);
}

json_t *registration_object(const struct controller_options *options, const char *ca_bundle,
                            json_t *with_budgets)
{
    json_auto_t *selector = own_selector(options);
    CLEANUP_FREE char *printed = json_print(selector);
    json_t *webhooks =
        json_build("[o, o, o, o]", for_pods(options, ca_bundle), for_pod_updates(options, ca_bundle),
                   for_workloads(options, ca_bundle), for_left_pods(options, ca_bundle));

    json_array_append_new(webhooks, for_kueue(options, ca_bundle));
    if (json_array_size(with_budgets)) {
        json_array_append_new(webhooks, only_in(for_pods_with_claims(options, ca_bundle), with_budgets));
        json_array_append_new(webhooks, only_in(for_allocations(options, ca_bundle), with_budgets));
    }
    return json_build("{s:s, s:s, s:{s:s, s:{s:s, s:s}}, s:o}", "apiVersion",
                      "admissionregistration.k8s.io/v1", "kind", "MutatingWebhookConfiguration", "metadata",
                      "name", REGISTRATION_NAME, "annotations", KEY_AKS_OPT_OUT, "true", KEY_OWN_SELECTOR,
                      printed, "webhooks", webhooks);
}

void registration_keep_added_terms(json_t *wanted, const json_t *live)
{
    const char *printed =
        json_string_value(json_object_get(json_at(live, "metadata.annotations"), KEY_OWN_SELECTOR));
    json_auto_t *applied = printed ? json_loads(printed, 0, NULL) : NULL;

    JSON_FOREACH(webhook, json_at(wanted, "webhooks"))
        JSON_FOREACH(stored, json_at(live, "webhooks"))
            if (json_equal(json_at(webhook, "name"), json_at(stored, "name")))
                json_object_set_new(webhook, "namespaceSelector",
                                    label_selector_merge(json_at(webhook, "namespaceSelector"), applied,
                                                         json_at(stored, "namespaceSelector")));
}

const char *registration_pod_filter(const json_t *registration)
{
    JSON_FOREACH(webhook, json_at(registration, "webhooks"))
        JSON_FOREACH(test, json_at(webhook, "matchConditions"))
            if (streq(json_string_at(webhook, "name"), WEBHOOK_FOR_PODS) &&
                streq(json_string_at(test, "name"), FILTER_NAME))
                return json_string_at(test, "expression");
    return NULL;
}
