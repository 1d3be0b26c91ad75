#include "kube/config_load.h"

#include "base/file.h"
#include "kube/kubeconfig.h"

#define SERVICE_ACCOUNT "/var/run/secrets/kubernetes.io/serviceaccount"
#define KUBECONFIG_SIZE_MAX (16 << 20)

static const char *variable(const char *name)
{
    const char *value = getenv(name);

    return value && *value ? value : NULL;
}

static void use_service_account(const char *host, const char *port, struct kube_config *out)
{
    out->server = xasprintf(strchr(host, ':') ? "https://[%s]:%s" : "https://%s:%s", host, port);
    out->authority.file = xstrdup(SERVICE_ACCOUNT "/ca.crt");
    out->token.file = xstrdup(SERVICE_ACCOUNT "/token");
    out->namespace = file_first_line(SERVICE_ACCOUNT "/namespace");
}

static int use_files(const strings *paths, const char *context, struct kube_config *out, struct error *err)
{
    CLEANUP_FREE char *names = strings_join(paths, ":");
    json_auto_t *merged = json_object();

    VEC_FOREACH(path, paths) {
        CLEANUP(text_clear) struct text content = {0};

        if (file_read(*path, KUBECONFIG_SIZE_MAX, &content, err) < 0 ||
            kubeconfig_merge(merged, *path, &content, err) < 0)
            return -1;
    }
    if (kubeconfig_select(merged, context, out, err) < 0)
        return error_wrap(err, "%s", names);
    return 0;
}

/* Files that are missing from a list are passed over, as kubectl does. */
static int use_list(const char *list, const char *context, struct kube_config *out, struct error *err)
{
    CLEANUP(strings_clear) strings named = strings_split(list, ":"), present = {0};

    VEC_FOREACH(path, &named)
        if (path_exists(*path))
            strings_add(&present, "%s", *path);
    if (!present.count) {
        error_format(err, 0, "there is no kubeconfig at %s", list);
        return error_hint(err, "name one with --kubeconfig or KUBECONFIG");
    }
    return use_files(&present, context, out, err);
}

static int locate(const char *kubeconfig, const char *context, struct kube_config *out, struct error *err)
{
    const char *host = variable("KUBERNETES_SERVICE_HOST"), *port = variable("KUBERNETES_SERVICE_PORT");
    const char *list = variable("KUBECONFIG"), *home = variable("HOME");
    CLEANUP_FREE char *fallback = path_join(home ? home : "~", ".kube/config");
    CLEANUP(strings_clear) strings named = {0};

    if (kubeconfig) {
        strings_add(&named, "%s", kubeconfig);
        return use_files(&named, context, out, err);
    }
    /* Shells in pods, such as those of CI, often have the variables but no service account. */
    if (list || context || !host || !port ||
        (!path_exists(SERVICE_ACCOUNT "/token") && path_exists(fallback)))
        return use_list(list ? list : fallback, context, out, err);
    use_service_account(host, port, out);
    return 0;
}

int kube_config_load(const char *kubeconfig, const char *context, struct kube_config *out, struct error *err)
{
    if (locate(kubeconfig, context, out, err) < 0)
        return -1;
    if (!out->namespace)
        out->namespace = xstrdup("default");

    struct source *sources[] = {&out->token, &out->authority, &out->certificate, &out->key};
    for (size_t i = 0; i < COUNT_OF(sources); i++)
        if (source_refresh(sources[i], err) < 0)
            return error_wrap(err, "no credentials for %s", out->server);
    return 0;
}
