#include "cli/migrate_input.h"

#include "base/file.h"
#include "base/http_status.h"
#include "cli/object_file.h"
#include "core/api/pod.h"
#include "core/replay/gpu_tools.h"

#include <sys/stat.h>

static int read_file(const char *path, json_t *objects, struct error *err)
{
    CLEANUP(text_clear) struct text file = {0};

    return object_file_read(path, &file, err) < 0 ? -1 : object_file_parse(path, &file, objects, err);
}

static int read_folder(const char *folder, json_t *objects, struct error *err)
{
    CLEANUP(strings_clear) strings names = {0};

    if (directory_list(folder, &names, err) < 0)
        return -1;
    VEC_FOREACH(name, &names) {
        CLEANUP_FREE char *path = path_join(folder, *name);
        struct stat status;

        /* A link to a folder is not followed, since it may lead back here. */
        if (**name == '.' || lstat(path, &status) < 0)
            continue;
        if (S_ISDIR(status.st_mode)) {
            if (read_folder(path, objects, err) < 0)
                return -1;
        } else if (has_suffix(*name, ".json") || has_suffix(*name, ".yaml") || has_suffix(*name, ".yml")) {
            if (read_file(path, objects, err) < 0)
                return -1;
        }
    }
    return 0;
}

int migrate_read_files(const strings *paths, json_t *objects, struct error *err)
{
    VEC_FOREACH(path, paths) {
        json_auto_t *found = json_array();
        size_t before = json_array_size(objects);
        struct stat status;
        bool is_folder = stat(*path, &status) == 0 && S_ISDIR(status.st_mode);

        if ((is_folder ? read_folder(*path, found, err) : read_file(*path, found, err)) < 0)
            return -1;
        JSON_FOREACH(object, found)
            if (json_string_at(object, "kind"))
                json_array_append(objects, object);
        /* An empty List is what kubectl gives for a kind of which there is none. */
        if (json_array_size(objects) == before && (json_array_size(found) || paths->count == 1))
            return error_set(
                err, "%s has no Kubernetes objects\n  give manifests, or the output of kubectl get -o json",
                *path);
    }
    return 0;
}

static json_t *keep(json_t *object)
{
    if (pod_has_ended(object))
        return NULL;
    json_object_del(json_at(object, "metadata"), "managedFields");
    json_object_del(json_at(object, "metadata.annotations"),
                    "kubectl.kubernetes.io/last-applied-configuration");
    return json_incref(object);
}

static json_t *keep_pod(json_t *pod)
{
    json_t *kept = keep(pod);

    json_object_del(kept, "status");
    return kept;
}

static const struct {
    const char *kind, *path;
    bool required;
} kinds[] = {
    {"Node", "/api/v1/nodes", true},
    {"Deployment", "/apis/apps/v1/deployments", false},
    {"StatefulSet", "/apis/apps/v1/statefulsets", false},
    {"DaemonSet", "/apis/apps/v1/daemonsets", false},
    {"CronJob", "/apis/batch/v1/cronjobs", false},
    {"Job", "/apis/batch/v1/jobs", false},
    {"Pod", "/api/v1/pods", true},
    {"ResourceQuota", "/api/v1/resourcequotas", false},
    {"LimitRange", "/api/v1/limitranges", false},
    {"ResourceSlice", RESOURCE_SLICES_PATH, false},
    {"ConfigMap", "/api/v1/configmaps?fieldSelector=metadata.name=" VOLCANO_CONFIG_MAP, false},
    {"Queue", "/apis/scheduling.run.ai/v2/queues", false},
    {"Queue", "/apis/scheduling.volcano.sh/v1beta1/queues", false},
};

static int take_lists(const struct kube_listing *lists, json_t *objects, strings *warnings, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        const struct error *failure = &lists[i].failure;

        if (failure->message && kinds[i].required) {
            error_format(err, failure->code, "%s", failure->message);
            return failure->code == HTTP_STATUS_FORBIDDEN
                       ? error_hint(err,
                                    "ask an admin for the right to list nodes and all pods, or give files")
                       : -1;
        }
        if (failure->message && failure->code != HTTP_STATUS_NOT_FOUND)
            strings_add(warnings, "every %s is left out: %s", kinds[i].kind, failure->message);
        JSON_FOREACH(item, lists[i].items) {
            json_object_set_new(item, "kind", json_string(kinds[i].kind));
            json_array_append(objects, item);
        }
    }
    return 0;
}

int migrate_read_cluster(const struct cluster_options *options, json_t *objects, strings *warnings,
                         struct error *err)
{
    CLEANUP(cluster_client_close) struct cluster_client client = {0};
    struct kube_listing lists[COUNT_OF(kinds)];

    if (cluster_client_open(options, &client, err) < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        lists[i] = (struct kube_listing){.path = kinds[i].path,
                                         .keep = streq(kinds[i].kind, "Pod") ? keep_pod : keep};
    kube_list_many(client.kube, lists, COUNT_OF(lists));

    int result = take_lists(lists, objects, warnings, err);

    for (size_t i = 0; i < COUNT_OF(lists); i++)
        kube_listing_clear(&lists[i]);
    return result;
}
