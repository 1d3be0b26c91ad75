#include "gpu/limit_request.h"

#include "base/file.h"
#include "gpu/cgroup.h"

#define FORMAT_VERSION 1
#define DIRECTORY "limits"
#define SUFFIX ".json"
#define FILE_LIMIT 65536

static const struct field request_fields[] = {
    FIELD(struct limit_request, claim, "claim"),
    FIELD(struct limit_request, card, "card"),
    FIELD(struct limit_request, cgroup, "cgroup"),
    FIELD(struct limit_request, mib, "mib"),
    {0},
};

void limit_request_clear(struct limit_request *request)
{
    fields_clear(request_fields, request);
}

char *limit_socket_path(const char *run_dir)
{
    return path_join(run_dir, "limits.sock");
}

static char *path_of(const char *run_dir, const char *name)
{
    return xasprintf("%s/" DIRECTORY "/%s" SUFFIX, run_dir, name);
}

strings limit_request_names(const char *run_dir)
{
    CLEANUP_FREE char *directory = path_join(run_dir, DIRECTORY);
    CLEANUP(strings_clear) strings files = directory_names(directory);
    strings names = {0};

    VEC_FOREACH(file, &files)
        if (has_suffix(*file, SUFFIX))
            VEC_PUSH(&names, xstrndup(*file, strlen(*file) - strlen(SUFFIX)));
    return names;
}

int limit_request_write(const char *run_dir, const struct limit_request *request, char **name,
                        struct error *err)
{
    json_auto_t *json = fields_to_json(request_fields, request);
    json_auto_t *identity = json_build("[O?, O?]", json_at(json, "cgroup"), json_at(json, "card"));
    json_auto_t *digest = json_digest(identity);
    CLEANUP_FREE char *directory = path_join(run_dir, DIRECTORY);
    CLEANUP_FREE char *path = path_of(run_dir, json_string_value(digest));

    json_object_set_new(json, "version", json_integer(FORMAT_VERSION));

    CLEANUP_FREE char *text = json_print(json);

    if (directory_make(directory, 0700, err) < 0 || file_replace(path, text, 0600, FILE_VOLATILE, err) < 0)
        return -1;
    *name = xstrdup(json_string_value(digest));
    return 0;
}

int limit_request_read(const char *run_dir, const char *name, struct limit_request *out, struct error *err)
{
    CLEANUP_FREE char *path = path_of(run_dir, name);
    CLEANUP(text_clear) struct text text = {0};
    json_auto_t *json = NULL;

    if (file_read(path, FILE_LIMIT, &text, err) < 0)
        return -1;
    if (json_parse(text.data, text.length, &json, err) < 0)
        return error_wrap(err, "%s", path);
    fields_from_json(request_fields, json, out);
    if (json_integer_at(json, "version") != FORMAT_VERSION || !out->claim || !out->card || !out->mib ||
        out->mib > UINT32_MAX || (out->cgroup && !cgroup_is_valid(out->cgroup)))
        return error_set(err, "%s is not a request for a memory limit", path);
    return 0;
}

int limit_request_remove(const char *run_dir, const char *name, struct error *err)
{
    CLEANUP_FREE char *path = path_of(run_dir, name);

    return file_remove(path, err);
}
