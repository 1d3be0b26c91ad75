#include "controller/controller.h"

#include "cli/command.h"
#include "cli/duration.h"
#include "cli/peer_options.h"
#include "cli/placeholder_file.h"
#include "cli/preview.h"
#include "core/cluster/label_selector.h"
#include "core/request/resource_names.h"

#include <regex.h>
#include <unistd.h>

#define DNS_LABEL "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
#define LABEL_KEY "^(" DNS_LABEL "(\\." DNS_LABEL ")*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$"
#define LABEL_PREFIX_MAX 253

static const char *const workaround_words[] = {
    [WORKAROUNDS_AUTO] = "auto", [WORKAROUNDS_ON] = "on", [WORKAROUNDS_OFF] = "off", NULL};

static struct controller_options options = {.listen = "0.0.0.0:8443"};
static const char *workarounds = "auto", *certificate_lifetime = "90d", *keep_unused = "20s";
static const char *fabric_policy, *placeholders;
static const char *fabric_deadline = "1m", *fabric_grace = "2m", *fabric_retry = "5m", *fabric_poll = "30s";
static const char *placement = "pack", *lease = "15s", *tolerate = RESOURCE_GPU, *namespace_selector;
static const char *preemption = "on", *defragment = "annotated", *evict_on_fault = "on";
static const char *moves_per_minute = "30", *eviction_timeout = "30s";
static struct peer_options peer_options;
static strings leave;
static const char *const on_or_off[] = {"on", "off", NULL};

static int read_eviction_policy(struct error *err)
{
    uint64_t moves;

    if (!parse_unsigned(moves_per_minute, 10000, &moves) || !moves)
        return error_set(err, "--moves-per-minute cannot be \"%s\"; write a number from 1 to 10000",
                         moves_per_minute);
    options.eviction.moves_per_minute = (unsigned)moves;
    options.eviction.preemption = streq(preemption, "on");
    options.eviction.on_fault = streq(evict_on_fault, "on");
    options.eviction.defragment = defragment_of_word(defragment);
    return 0;
}

static int read_loop_options(struct error *err)
{
    const struct {
        const char *option, *text;
        int min_s;
        int64_t *ms;
    } times[] = {
        {"fabric-deadline", fabric_deadline, 1, &options.fabric.times.deadline_ms},
        {"fabric-grace", fabric_grace, 0, &options.fabric.times.grace_ms},
        {"fabric-retry", fabric_retry, 1, &options.fabric.times.retry_ms},
        {"fabric-poll", fabric_poll, 1, &options.fabric.poll_ms},
        {"lease", lease, 2, &options.lease_ms},
        {"eviction-timeout", eviction_timeout, 2, &options.eviction.timeout_ms},
    };
    const char *program = options.fabric.program;

    for (size_t i = 0; i < COUNT_OF(times); i++) {
        if (duration_parse(times[i].option, times[i].text, times[i].min_s, times[i].ms, err) < 0)
            return -1;
        *times[i].ms *= 1000;
    }
    if (read_eviction_policy(err) < 0)
        return -1;
    if (fabric_policy && !program)
        return error_set(err, "--fabric-policy needs a --fabric-program");
    if (program && access(program, X_OK) < 0)
        return error_errno(err, "cannot run the --fabric-program %s", program);
    if (preview_read_policy(&(struct preview_options){.policy = fabric_policy}, &options.fabric.policy, err) <
        0)
        return -1;
    return placeholders ? placeholder_file_read(placeholders, &options.placeholders, err) : 0;
}

static bool is_label_key(const char *key)
{
    regex_t pattern;

    if (regcomp(&pattern, LABEL_KEY, REG_EXTENDED | REG_NOSUB) != 0)
        abort();

    bool matches = regexec(&pattern, key, 0, NULL, 0) == 0;

    regfree(&pattern);
    return matches && strcspn(key, "/") <= LABEL_PREFIX_MAX;
}

/* A key that the API server refuses would make it refuse every GPU pod. */
static int read_taint_keys(struct error *err)
{
    if (streq(tolerate, "none"))
        return 0;
    options.tolerate = strings_split(tolerate, ",");
    VEC_FOREACH(key, &options.tolerate)
        if (!is_label_key(*key))
            return error_set(
                err, "--tolerate cannot be \"%s\"\n  write the keys of taints, such as " RESOURCE_GPU, *key);
    return 0;
}

static int read_peers(struct error *err)
{
    if (peer_options_read(&peer_options, &options.peers, err) < 0)
        return -1;
    VEC_FOREACH(name, &options.peers.replaced_schedulers)
        if (strchr(*name, '/') || !is_label_key(*name))
            return error_set(
                err, "--replace-schedulers cannot be \"%s\"\n  write names such as kai-scheduler", *name);
    VEC_FOREACH(name, &leave)
        if (!leave_add(&options.leave, *name, &options.peers)) {
            error_format(err, 0, "--leave cannot be \"%s\"", *name);
            return error_hint(err, "write whole names, such as " RESOURCE_GPU ", or hami, kai or volcano");
        }
    return 0;
}

static int run(UNUSED const strings *operands, struct error *err)
{
    if (!options.url == !options.service)
        return error_set(err, "give either --url or --service, by which the API server is to call");
    if (read_peers(err) < 0 ||
        duration_parse("certificate-lifetime", certificate_lifetime, 10, &options.certificate_lifetime_s,
                       err) < 0 ||
        duration_parse("keep-unused", keep_unused, 1, &options.keep_unused_s, err) < 0)
        return -1;
    if (namespace_selector && label_selector_parse(namespace_selector, &options.namespace_selector, err) < 0)
        return error_wrap(err, "cannot read --namespace-selector");
    while (!streq(workaround_words[options.workarounds], workarounds))
        options.workarounds++;
    options.placement = placement_of_word(placement);

    int result = read_taint_keys(err) < 0 || read_loop_options(err) < 0 ? -1 : controller_run(&options, err);

    json_decref(options.namespace_selector);
    strings_clear(&options.tolerate);
    policy_free(options.fabric.policy);
    node_kinds_clear(&options.placeholders.kinds);
    return result;
}

const struct command controller_command = {
    .name = "controller",
    .summary = "Run the webhook that turns GPU limits into claims, and the planner",
    .examples = "  gpucarve controller --namespace gpucarve --service gpucarve-webhook\n"
                "  gpucarve controller --kubeconfig admin.conf --namespace gpucarve \\\n"
                "      --listen 127.0.0.1:8443 --url https://127.0.0.1:8443\n",
    .options =
        (const struct cli_option[]){
            {"kubeconfig", "FILE", "How to reach the cluster, if not as the pod's service account",
             .text = &options.kubeconfig},
            {"namespace", "NAME", "Where the Lease and the certificates' Secret are kept",
             .text = &options.namespace, .required = true},
            {"listen", "ADDRESS:PORT", "Where to serve HTTPS", .text = &options.listen},
            {"metrics-listen", "ADDRESS:PORT", "Where to serve /metrics over HTTP",
             .text = &options.metrics_listen},
            {"service", "NAME", "The Service in that namespace whose port 443 leads here",
             .text = &options.service},
            {"url", "https://HOST:PORT", "Where the API server calls, in place of a Service",
             .text = &options.url},
            {"leave", "NAME,...", "Limits and annotations that stay with another tool; or hami, kai, volcano",
             .list = &leave},
            {"replace-schedulers", "NAME,...", "Schedulers that are gone; their pods go to the default one",
             .list = &options.peers.replaced_schedulers},
            PEER_OPTIONS(peer_options),
            {"namespace-selector", "JSON", "A label selector for the namespaces whose pods are rewritten",
             .text = &namespace_selector},
            {"tolerate", "KEY,...|none", "Taints that every GPU pod tolerates", .text = &tolerate},
            {"placement", "pack|spread|off",
             "How the planner places GPU pods; off leaves them to the scheduler", .text = &placement,
             .choices = placement_words},
            {"preemption", "on|off", "Evict pods of lower priority for a pod that fits nowhere",
             .text = &preemption, .choices = on_or_off},
            {"defragment", "annotated|all|off", "Which pods may be moved to make room", .text = &defragment,
             .choices = defragment_words},
            {"moves-per-minute", "COUNT", "The most pods that are moved in a minute",
             .text = &moves_per_minute},
            {"evict-on-fault", "on|off", "Evict the pods of a card that is lost or needs a reset",
             .text = &evict_on_fault, .choices = on_or_off},
            {"eviction-timeout", "TIME", "For each step of making room, beyond a pod's grace period",
             .text = &eviction_timeout},
            {"workarounds", "auto|on|off", "For the scheduler before Kubernetes 1.36", .text = &workarounds,
             .choices = workaround_words},
            {"owner-cluster-role", "NAME", "The webhook, classes and Lease are deleted with it",
             .text = &options.owner_cluster_role},
            {"certificate-lifetime", "TIME", "Certificates rotate after each third of it",
             .text = &certificate_lifetime},
            {"keep-unused", "TIME", "How long an unused template or group claim stays", .text = &keep_unused},
            LOG_FORMAT_OPTION,
            {"fabric-program", "FILE", "Lists, attaches and detaches the cards of a PCIe fabric",
             .text = &options.fabric.program},
            {"fabric-policy", "FILE", "The policy for those cards", .text = &fabric_policy},
            {"fabric-deadline", "TIME", "For a call of the program, and for a node to find a card",
             .text = &fabric_deadline},
            {"fabric-grace", "TIME", "How long an unused card stays attached", .text = &fabric_grace},
            {"fabric-retry", "TIME", "How long a card stays away from a node on which it failed",
             .text = &fabric_retry},
            {"fabric-poll", "TIME", "Between lists of the fabric", .text = &fabric_poll},
            {"placeholders", "FILE", "The kinds of node that Karpenter may add for waiting pods",
             .text = &placeholders},
            {"lease", "TIME", "How long the other replicas wait for a leader that has died", .text = &lease},
            {0},
        },
    .run = run,
};
