#include "kube/kubeconfig.h"

#include "base/base64.h"
#include "base/file.h"
#include "base/yaml.h"

#include <libgen.h>

static const char *const kinds[] = {"cluster", "user", "context"};
static const char *const path_keys[] = {"certificate-authority", "client-certificate", "client-key",
                                        "tokenFile"};

/* Settings that we do not support. Ignoring one would act as another user, or connect by another route, so
 * each is refused. */
static const struct {
    const char *key, *hint;
} unsupported[] = {
    {"proxy-url", "run gpucarve where it can reach the API server directly"},
    {"auth-provider", "use an exec credential plugin"},
    {"username", "use a token or a client certificate"},
    {"as", "use a context that does not impersonate"},
    {"as-groups", "use a context that does not impersonate"},
};

/* An empty string means what no string does. */
static const char *setting(const json_t *entry, const char *key)
{
    const char *value = json_string_at(entry, key);

    return value && *value ? value : NULL;
}

static void anchor_path(json_t *entry, const char *key, const char *directory)
{
    const char *path = setting(entry, key);
    CLEANUP_FREE char *anchored = path && *path != '/' ? path_join(directory, path) : NULL;

    if (anchored)
        json_object_set_new(entry, key, json_string_nocheck(anchored));
}

static void anchor_paths(json_t *entry, const char *directory)
{
    const char *command = setting(entry, "exec.command");

    for (size_t i = 0; i < COUNT_OF(path_keys); i++)
        anchor_path(entry, path_keys[i], directory);
    if (command && strchr(command, '/'))
        anchor_path(json_at(entry, "exec"), "command", directory);
}

int kubeconfig_merge(json_t *merged, const char *path, const struct text *content, struct error *err)
{
    CLEANUP(yaml_clear) struct yaml tree = {0};
    CLEANUP_FREE char *copy = xstrdup(path);
    const char *directory = dirname(copy);

    if (yaml_read(path, content->data ? content->data : "", content->length, &tree, err) < 0)
        return -1;
    if (tree.kind != YAML_MAP && tree.kind != YAML_NULL)
        return error_set(err, "%s:%u: this is not a kubeconfig", path, tree.line);

    json_auto_t *file = yaml_to_json(&tree);
    if (setting(file, "current-context"))
        json_ensure(merged, "current-context", json_incref(json_at(file, "current-context")));
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        CLEANUP_FREE char *list = xasprintf("%ss", kinds[i]);
        json_t *known = json_ensure(merged, kinds[i], json_object());

        JSON_FOREACH(item, json_at(file, list)) {
            json_t *entry = json_at(item, kinds[i]);

            anchor_paths(entry, directory);
            if (setting(item, "name"))
                json_ensure(known, setting(item, "name"), entry ? json_incref(entry) : json_object());
        }
    }
    return 0;
}

static int find_entry(const json_t *merged, const char *kind, const char *name, json_t **out,
                      struct error *err)
{
    if (!(*out = json_object_get(json_at(merged, kind), name)))
        return error_set(err, "there is no %s \"%s\"", kind, name);
    for (size_t i = 0; i < COUNT_OF(unsupported); i++)
        if (setting(*out, unsupported[i].key) || json_object_size(json_at(*out, unsupported[i].key)) ||
            json_array_size(json_at(*out, unsupported[i].key))) {
            error_format(err, 0, "%s \"%s\" has \"%s\", which is not supported", kind, name,
                         unsupported[i].key);
            return error_hint(err, "%s", unsupported[i].hint);
        }
    return 0;
}

/* `key` names a file, and `key`-data, which comes first, holds its content. */
static int select_pem(const json_t *entry, const char *key, struct source *out, struct error *err)
{
    CLEANUP_FREE char *data_key = xasprintf("%s-data", key);
    const char *data = setting(entry, data_key);

    if (!data)
        out->file = xstrdup(setting(entry, key));
    else if (!(out->text = base64_decode(data)))
        return error_set(err, "%s is not base64", data_key);
    return 0;
}

static json_t *cluster_for_plugin(const json_t *cluster)
{
    json_t *told = json_copy((json_t *)cluster);

    JSON_FOREACH(extension, json_at(cluster, "extensions"))
        if (streq(setting(extension, "name"), "client.authentication.k8s.io/exec"))
            json_object_set(told, "config", json_at(extension, "extension"));
    json_object_del(told, "extensions");
    return told;
}

static int select_cluster(const json_t *cluster, struct kube_config *out, struct error *err)
{
    out->server = xstrdup(setting(cluster, "server"));
    out->tls_name = xstrdup(setting(cluster, "tls-server-name"));
    out->insecure = json_true_at(cluster, "insecure-skip-tls-verify");
    if (!out->server)
        return error_set(err, "it names no server");
    return select_pem(cluster, "certificate-authority", &out->authority, err);
}

static int select_user(const json_t *user, const json_t *cluster, struct kube_config *out, struct error *err)
{
    out->token.text = xstrdup(setting(user, "token"));
    out->token.file = xstrdup(setting(user, "tokenFile"));
    if (json_is_object(json_at(user, "exec"))) {
        if (!setting(user, "exec.command") || !setting(user, "exec.apiVersion"))
            return error_set(err, "exec needs a command and an apiVersion");
        out->plugin = json_incref(json_at(user, "exec"));
        if (json_true_at(out->plugin, "provideClusterInfo"))
            out->plugin_cluster = cluster_for_plugin(cluster);
    }
    if (select_pem(user, "client-certificate", &out->certificate, err) < 0)
        return -1;
    return select_pem(user, "client-key", &out->key, err);
}

int kubeconfig_select(const json_t *merged, const char *context, struct kube_config *out, struct error *err)
{
    const char *name = context ? context : setting(merged, "current-context");
    json_t *chosen, *cluster, *user = NULL;

    if (!name) {
        error_format(err, 0, "there is no current context");
        return error_hint(err, "choose one with kubectl config use-context");
    }
    if (find_entry(merged, "context", name, &chosen, err) < 0)
        return -1;

    const char *cluster_name = setting(chosen, "cluster"), *user_name = setting(chosen, "user");
    if (!cluster_name)
        return error_set(err, "context \"%s\" names no cluster", name);
    if (find_entry(merged, "cluster", cluster_name, &cluster, err) < 0 ||
        (user_name && find_entry(merged, "user", user_name, &user, err) < 0))
        return -1;
    if (select_cluster(cluster, out, err) < 0)
        return error_wrap(err, "cluster \"%s\"", cluster_name);
    if (user && select_user(user, cluster, out, err) < 0)
        return error_wrap(err, "user \"%s\"", user_name);
    out->namespace = xstrdup(setting(chosen, "namespace"));
    return 0;
}
