/* The checks of the container runtime. */
#include "view/doctor_checks.h"

#include "base/format.h"
#include "view/runtime_config.h"

#define SPEC_DIR "/var/run/cdi"
#define CDI_OFF_HARM "so GPU pods start without their devices"

/* 1.7 gives 1007. It is 0 for another runtime, and with NULL for `version`. */
static unsigned long containerd_release(const char *version)
{
    const char *number = after_prefix(version, "containerd://");
    char *end;

    if (!number)
        return 0;

    unsigned long major = strtoul(number + (*number == 'v'), &end, 10);
    return 1000 * major + (*end == '.' ? strtoul(end + 1, NULL, 10) : 0);
}

enum {
    CONTAINERD_WITH_CDI = 1007,
    CONTAINERD_WITH_CDI_ON = 2000,
};

void check_runtime_versions(report *findings, const struct snapshot *snapshot)
{
    CLEANUP(strings_clear) strings too_old = {0};

    JSON_FOREACH(node, snapshot->objects.nodes) {
        unsigned long release = containerd_release(json_string_at(node, "runtime"));

        if (json_true_at(node, "ours") && release && release < CONTAINERD_WITH_CDI)
            strings_add(&too_old, "%s", json_string_at(node, "metadata.name"));
    }
    if (!too_old.count)
        return;

    CLEANUP_FREE char *list = format_list(&too_old, CHECK_NAMED_MAX);

    report_add(findings, CHECK_CDI, LEVEL_PROBLEM, "containerd on %s is too old for CDI, " CDI_OFF_HARM,
               list);
    report_hint(findings, "upgrade it to 1.7 or later");
}

static bool reads_our_specs(json_t *settings)
{
    json_t *directories = settings_values(settings, "cdi_spec_dirs");

    JSON_FOREACH(directory, directories)
        if (has_suffix(json_string_value(directory), "/run/cdi") ||
            has_suffix(json_string_value(directory), "/run/cdi/"))
            return true;
    return !directories;
}

static void check_cdi(report *findings, const struct runtime_facts *facts)
{
    const char *enabled = settings_value(facts->settings, "enable_cdi");
    const char *format = json_string_value(json_array_get(json_object_get(facts->settings, "version"), 0));
    unsigned long release = containerd_release(facts->version);
    /* Only containerd 2 reads the third format. */
    bool on_by_default =
        facts->runtime == RUNTIME_CRIO || release >= CONTAINERD_WITH_CDI_ON || streq(format, "3");

    if (enabled ? !streq(enabled, "true") : !on_by_default) {
        bool certain = enabled || release;

        report_add(findings, CHECK_CDI, certain ? LEVEL_PROBLEM : LEVEL_WARNING,
                   "CDI is off in %s%s, " CDI_OFF_HARM, facts->file,
                   certain ? "" : " unless containerd is 2.0 or later");
        report_hint(findings, "set enable_cdi = true under [plugins.\"%s\"], and restart containerd",
                    streq(format, "3") ? "io.containerd.cri.v1.runtime" : "io.containerd.grpc.v1.cri");
    } else if (!reads_our_specs(facts->settings)) {
        report_add(findings, CHECK_CDI, LEVEL_PROBLEM,
                   "cdi_spec_dirs in %s leaves out " SPEC_DIR ", so GPU pods cannot start", facts->file);
        report_hint(findings, "add \"" SPEC_DIR "\" to it, and restart the runtime");
    } else {
        report_add(findings, CHECK_CDI, LEVEL_OK, "CDI is on in %s", facts->file);
    }
}

static void check_default_runtime(report *findings, const struct runtime_facts *facts)
{
    bool crio = facts->runtime == RUNTIME_CRIO;
    const char *key = crio ? "default_runtime" : "default_runtime_name",
               *name = settings_value(facts->settings, key);
    CLEANUP_FREE char *program_key =
        xasprintf("runtimes.%s.%s", name ? name : "runc", crio ? "runtime_path" : "options.BinaryName");
    const char *program = settings_value(facts->settings, program_key);
    const char *obeys =
        settings_value(facts->toolkit, "accept-nvidia-visible-devices-envvar-when-unprivileged");

    if (!(program ? strstr(program, "nvidia-container-runtime") : after_prefix(name, "nvidia"))) {
        report_add(findings, CHECK_DEFAULT_RUNTIME, LEVEL_OK,
                   "it is not NVIDIA's, so a pod sees only what it was given");
    } else if (streq(obeys, "false")) {
        report_add(findings, CHECK_DEFAULT_RUNTIME, LEVEL_OK,
                   "it is NVIDIA's, and is set to ignore NVIDIA_VISIBLE_DEVICES in unprivileged pods");
    } else {
        report_add(findings, CHECK_DEFAULT_RUNTIME, LEVEL_PROBLEM,
                   "the default runtime in %s is NVIDIA's. CUDA images set NVIDIA_VISIBLE_DEVICES=all, so "
                   "their pods see every "
                   "GPU without asking for one",
                   facts->file);
        report_hint(findings,
                    "make plain runc or crun the %s, which is all that gpucarve needs. Or set "
                    "accept-nvidia-visible-devices-envvar-when-unprivileged = false in "
                    "nvidia-container-runtime's config.toml",
                    key);
    }
}

void check_runtime(report *findings, const struct runtime_facts *facts)
{
    check_cdi(findings, facts);
    check_default_runtime(findings, facts);
}
