#include "cli/doctor.h"

#include "base/file.h"
#include "gpu/discover_blocking.h"
#include "gpu/driver_search.h"
#include "view/runtime_config.h"

#include <glob.h>
#include <libgen.h>

#define FILE_LIMIT (1 << 20)
#define NVIDIA_VENDOR "0x10de"
#define CONTAINERD_CONFIG "/etc/containerd/config.toml"
#define CRIO_CONFIG "/etc/crio/crio.conf"

static const char *host_root(const struct host_options *options)
{
    return options->root ? options->root : "/";
}

static bool host_has(const char *root, const char *path)
{
    CLEANUP_FREE char *whole = path_join(root, path);

    return path_exists(whole);
}

/* The paths, as the host has them, that match the pattern. The root is no part of the pattern. */
static strings host_glob(const char *root, const char *pattern)
{
    CLEANUP(text_clear) struct text escaped = {0};
    CLEANUP_FREE char *prefix = path_join(root, "x");
    size_t length = strlen(prefix) - strlen("/x");
    strings paths = {0};
    glob_t found;

    for (size_t i = 0; i < length; i++)
        text_add(&escaped, "%s%c", strchr("*?[\\", prefix[i]) ? "\\" : "", prefix[i]);
    text_add(&escaped, "%s", pattern);
    if (glob(escaped.data, 0, NULL, &found) != 0)
        return paths;
    for (size_t i = 0; i < found.gl_pathc; i++)
        strings_add(&paths, "%s", found.gl_pathv[i] + length);
    globfree(&found);
    return paths;
}

static char *host_line(const char *root, const char *path)
{
    CLEANUP_FREE char *whole = path_join(root, path);

    return file_first_line(whole);
}

bool is_gpu_node(const struct host_options *options)
{
    if (options->root || options->driver_root)
        return true;

    CLEANUP(strings_clear) strings vendors = host_glob("/", "/sys/bus/pci/devices/*/vendor");

    VEC_FOREACH(path, &vendors) {
        CLEANUP_FREE char *vendor = host_line("/", *path);

        if (streq(vendor, NVIDIA_VENDOR))
            return host_has("/", "/var/lib/kubelet");
    }
    return false;
}

static char *find_driver_root(const struct host_options *options)
{
    static const char *const usual[] = {"/run/nvidia/driver", "/home/kubernetes/bin/nvidia"};

    if (options->driver_root)
        return xstrdup(options->driver_root);
    for (size_t i = 0; i < COUNT_OF(usual); i++) {
        CLEANUP_FREE char *root = path_join(host_root(options), usual[i]);
        CLEANUP_FREE char *library = driver_root_nvml(root);

        if (library)
            return TAKE(root);
    }
    return xstrdup(host_root(options));
}

static int inspect_driver(const char *given, struct inventory *out, struct error *err)
{
    CLEANUP_FREE char *root = realpath(given, NULL);
    struct driver_files files = {0};

    if (!root)
        return error_errno(err, "cannot find it");
    if (gpu_discover_blocking(root, out, err) < 0)
        return -1;

    int result = driver_files_find(&(struct driver_root){root, root}, out->driver_version, 0, &files, err);

    driver_files_clear(&files);
    return result;
}

static void examine_driver(report *findings, const struct host_options *options)
{
    CLEANUP(inventory_clear) struct inventory inventory = {0};
    CLEANUP_FREE char *root = find_driver_root(options);
    ERROR(err);

    if (inspect_driver(root, &inventory, &err) < 0)
        check_driver(findings, root, NULL, &err);
    else
        check_driver(findings, root, &inventory, NULL);
}

/* The value of --config or -c among arguments that each end in a NUL. */
static const char *config_argument(const struct text *arguments)
{
    const char *end = arguments->data + arguments->length;

    for (const char *at = arguments->data, *next; at < end; at = next) {
        next = at + strlen(at) + 1;
        if (after_prefix(at, "--config="))
            return after_prefix(at, "--config=");
        if ((streq(at, "--config") || streq(at, "-c")) && next < end)
            return next;
    }
    return NULL;
}

/* K3s, MicroK8s and others keep it elsewhere, so this reads the command line of a running containerd. NULL if
 * none names a file. */
static char *running_containerd_config(const char *root)
{
    CLEANUP(strings_clear) strings names = host_glob(root, "/proc/[0-9]*/comm");

    VEC_FOREACH(path, &names) {
        CLEANUP_FREE char *name = host_line(root, *path);

        if (!streq(name, "containerd"))
            continue;

        CLEANUP_FREE char *process = path_join(root, dirname(*path));
        CLEANUP_FREE char *arguments_path = path_join(process, "cmdline"),
                          *directory_link = path_join(process, "cwd");
        CLEANUP_FREE char *directory = realpath(directory_link, NULL);
        CLEANUP(text_clear) struct text arguments = {0};
        ERROR(gone);
        const char *config = file_read(arguments_path, FILE_LIMIT, &arguments, &gone) == 0
                                 ? config_argument(&arguments)
                                 : NULL;

        /* Docker runs one of its own, which serves no pod. */
        if (config && !strstr(config, "/docker/"))
            return *config == '/' || !directory ? xstrdup(config) : path_join(directory, config);
    }
    return NULL;
}

static int scan_files(const char *root, const char *pattern, json_t *settings, struct error *err)
{
    CLEANUP(strings_clear) strings paths = host_glob(root, pattern);

    VEC_FOREACH(path, &paths) {
        CLEANUP_FREE char *whole = path_join(root, *path);
        CLEANUP(text_clear) struct text content = {0};

        if (file_read(whole, FILE_LIMIT, &content, err) < 0)
            return -1;
        if (settings_scan(settings, content.data ? content.data : "", err) < 0)
            return error_wrap(err, "cannot tell from %s", *path);
    }
    return 0;
}

static int scan_runtime(const char *root, const struct runtime_facts *facts, struct error *err)
{
    CLEANUP_FREE char *file = xstrdup(facts->file);
    const char *directory = dirname(file);

    if (scan_files(root, facts->file, facts->settings, err) < 0 ||
        scan_files(root, "/etc/nvidia-container-runtime/config.toml", facts->toolkit, err) < 0 ||
        scan_files(root, "/usr/local/nvidia/toolkit/.config/nvidia-container-runtime/config.toml",
                   facts->toolkit, err) < 0)
        return -1;
    if (facts->runtime == RUNTIME_CRIO)
        return scan_files(root, CRIO_CONFIG ".d/*", facts->settings, err);

    CLEANUP(strings_clear) strings imports = json_to_strings(json_object_get(facts->settings, "imports"));

    VEC_FOREACH(import, &imports) {
        CLEANUP_FREE char *pattern = **import == '/' ? xstrdup(*import) : path_join(directory, *import);

        if (scan_files(root, pattern, facts->settings, err) < 0)
            return -1;
    }
    return 0;
}

static void examine_runtime(report *findings, const char *root, const char *version)
{
    CLEANUP_FREE char *running = running_containerd_config(root);
    bool crio = version ? after_prefix(version, "cri-o://") != NULL : !running && host_has(root, "/etc/crio");
    json_auto_t *settings = json_object(), *toolkit = json_object();
    const struct runtime_facts facts = {.runtime = crio ? RUNTIME_CRIO : RUNTIME_CONTAINERD,
                                        .file = crio      ? CRIO_CONFIG
                                                : running ? running
                                                          : CONTAINERD_CONFIG,
                                        .version = version,
                                        .settings = settings,
                                        .toolkit = toolkit};
    ERROR(err);

    /* With no file at all, containerd runs on its defaults. But if it names a file that we cannot see, its
     * settings are unknown. */
    if (!crio && !host_has(root, facts.file) && (running || !after_prefix(version, "containerd://")))
        error_format(&err, 0, "there is no %s here, or only root may see it", facts.file);
    if (err.message || scan_runtime(root, &facts, &err) < 0) {
        report_add(findings, CHECK_CDI, LEVEL_SKIPPED, "%s", err.message);
        report_add(findings, CHECK_DEFAULT_RUNTIME, LEVEL_SKIPPED, "%s", err.message);
        return;
    }
    check_runtime(findings, &facts);
}

void examine_host(report *findings, const struct host_options *options, const char *runtime_version)
{
    examine_runtime(findings, host_root(options), runtime_version);
    examine_driver(findings, options);
}
