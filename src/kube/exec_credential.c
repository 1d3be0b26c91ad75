#include "kube/exec_credential.h"

#include "base/file.h"
#include "base/process.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define OUTPUT_LIMIT (1 << 20)
/* Long enough for a person to log in with a browser. */
#define DEADLINE_MS 300000
#define NEVER INT64_MAX

struct exec_credential {
    struct event_base *loop;
    struct kube_config *config;
    struct timer *start;
    struct process *process;
    int output_fd, terminal_fd;
    int64_t expiry; /* in seconds since 1970 */
    void (*done)(const struct error *failure, void *context);
    void *context;
};

static char *find_program(const char *command)
{
    const char *search = getenv("PATH");
    CLEANUP(strings_clear) strings directories = strings_split(search ? search : "", ":");

    if (strchr(command, '/'))
        return xstrdup(command);
    VEC_FOREACH(directory, &directories) {
        CLEANUP_FREE char *path = path_join(*directory, command);

        if (access(path, X_OK) == 0)
            return TAKE(path);
    }
    return NULL;
}

static void set_variable(strings *env, const char *name, const char *value)
{
    CLEANUP_FREE char *prefix = xasprintf("%s=", name);

    VEC_FOREACH(entry, env)
        if (after_prefix(*entry, prefix)) {
            free(*entry);
            VEC_REMOVE(env, entry);
            break;
        }
    strings_add(env, "%s%s", prefix, value);
}

static strings exec_credential_environment(const struct kube_config *config, bool interactive)
{
    json_auto_t *info =
        json_build("{s:O, s:s, s:{s:b, s:O*}}", "apiVersion", json_at(config->plugin, "apiVersion"), "kind",
                   "ExecCredential", "spec", "interactive", interactive, "cluster", config->plugin_cluster);
    CLEANUP_FREE char *info_text = json_print(info);
    strings env = {0};

    for (char **entry = environ; *entry; entry++)
        strings_add(&env, "%s", *entry);
    JSON_FOREACH(entry, json_at(config->plugin, "env"))
        if (json_string_at(entry, "name") && json_string_at(entry, "value"))
            set_variable(&env, json_string_at(entry, "name"), json_string_at(entry, "value"));
    set_variable(&env, "KUBERNETES_EXEC_INFO", info_text);
    return env;
}

/* An RFC 3339 time. If it cannot be read, a refusal by the server will tell us. */
static int64_t parse_expiry(const char *text)
{
    struct tm parts = {0};
    const char *rest = text ? strptime(text, "%Y-%m-%dT%H:%M:%S", &parts) : NULL;

    if (!rest || !strptime(rest + strspn(rest, ".0123456789"), "%z", &parts))
        return NEVER;

    long offset = parts.tm_gmtoff;
    return timegm(&parts) - offset;
}

static int take_credentials(struct exec_credential *plugin, const struct process_result *result,
                            struct error *err)
{
    CLEANUP_FREE char *output = xcalloc(OUTPUT_LIMIT, 1);
    ssize_t length = pread(plugin->output_fd, output, OUTPUT_LIMIT, 0);
    json_auto_t *reply = length > 0 ? json_loadb(output, (size_t)length, 0, NULL) : NULL;
    const char *token = json_string_at(reply, "status.token");
    const char *certificate = json_string_at(reply, "status.clientCertificateData");

    if (!result->succeeded)
        return error_set(err, "it %s", result->ending);
    if (!token && !certificate)
        return error_set(err, "it printed no ExecCredential with a token or a certificate");
    replace_string(&plugin->config->token.text, token);
    if (certificate) {
        replace_string(&plugin->config->certificate.text, certificate);
        replace_string(&plugin->config->key.text, json_string_at(reply, "status.clientKeyData"));
    }
    plugin->expiry = parse_expiry(json_string_at(reply, "status.expirationTimestamp"));
    return 0;
}

static void finish(struct exec_credential *plugin, struct error *outcome)
{
    plugin->process = NULL;
    close_fd(&plugin->output_fd);
    close_fd(&plugin->terminal_fd);
    if (outcome->message)
        error_prefix(outcome, "the credential plugin %s failed",
                     json_string_at(plugin->config->plugin, "command"));
    outcome->code = 0;
    plugin->done(outcome->message ? outcome : NULL, plugin->context);
}

static void on_ended(const struct process_result *result, void *plugin)
{
    ERROR(outcome);

    take_credentials(plugin, result, &outcome);
    finish(plugin, &outcome);
}

/* Its prompts go to standard error, and must not mix with the credentials. */
static int connect_streams(void *context)
{
    const struct exec_credential *plugin = context;

    if (plugin->terminal_fd >= 0 && dup2(plugin->terminal_fd, STDIN_FILENO) < 0)
        return -1;
    return dup2(plugin->output_fd, STDOUT_FILENO);
}

static int run(struct exec_credential *plugin, struct error *err)
{
    const json_t *entry = plugin->config->plugin;
    const char *hint = json_string_at(entry, "installHint");
    bool interactive = isatty(STDIN_FILENO) && !streq(json_string_at(entry, "interactiveMode"), "Never");
    CLEANUP_FREE char *program = find_program(json_string_at(entry, "command"));
    CLEANUP(strings_clear) strings argv = {0}, env = exec_credential_environment(plugin->config, interactive);

    if (!program) {
        error_format(err, 0, "it is not on PATH");
        return error_hint(err, "%s", hint ? hint : "install it, or fix the kubeconfig");
    }
    strings_add(&argv, "%s", program);
    JSON_FOREACH(argument, json_at(entry, "args"))
        VEC_PUSH(&argv,
                 json_is_string(argument) ? xstrdup(json_string_value(argument)) : json_print(argument));
    VEC_PUSH(&argv, NULL);
    VEC_PUSH(&env, NULL);

    if ((plugin->output_fd = memfd_create("credentials", MFD_CLOEXEC)) < 0)
        return error_errno(err, "cannot make room for its output");
    if (interactive)
        plugin->terminal_fd = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);

    struct process_options options = {
        .argv = (const char *const *)argv.items,
        .env = (const char *const *)env.items,
        .deadline_ms = DEADLINE_MS,
        .set_up = connect_streams,
        .ended = on_ended,
        .context = plugin,
    };
    return process_start(plugin->loop, &options, &plugin->process, err);
}

static void on_start(void *plugin)
{
    ERROR(outcome);

    if (run(plugin, &outcome) < 0)
        finish(plugin, &outcome);
}

struct exec_credential *exec_credential_new(struct event_base *loop, struct kube_config *config,
                                            void (*done)(const struct error *failure, void *context),
                                            void *context)
{
    struct exec_credential *plugin =
        NEW(struct exec_credential, .loop = loop, .config = config, .output_fd = -1, .terminal_fd = -1,
            .done = done, .context = context);

    plugin->start = timer_new(loop, on_start, plugin);
    return plugin;
}

void exec_credential_free(struct exec_credential *plugin)
{
    if (!plugin)
        return;
    process_abandon(plugin->process);
    timer_free(plugin->start);
    close_fd(&plugin->output_fd);
    close_fd(&plugin->terminal_fd);
    free(plugin);
}

bool exec_credential_ready(struct exec_credential *plugin)
{
    if (time(NULL) < plugin->expiry)
        return true;
    if (!plugin->process)
        timer_set(plugin->start, 0);
    return false;
}

void exec_credential_expire(struct exec_credential *plugin)
{
    plugin->expiry = 0;
}
