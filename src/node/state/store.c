#include "node/state/store.h"

#include "base/file.h"
#include "base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#define FORMAT_VERSION 1
#define FILE_LIMIT (4 << 20)
#define SUFFIX ".json"

struct store {
    const struct node_env *env;
    char *directories[STORE_DURABLE + 1];
    int lock;
    json_t *with_unknown_keys; /* by path: the data of files with keys that a newer release added */
    json_t
        *contents[STORE_DURABLE + 1]; /* by path: the text of each file, to write it again if it is removed */
    struct timer *check;
    bool check_failed;
    strings other_format; /* the paths of files of another format version */
};

DEFINE_CLEANUP(struct store *, store_free)

void remove_temporary_files(const char *directory, const char *prefix)
{
    CLEANUP(strings_clear) strings files = {0};
    ERROR(err);

    directory_list(directory, &files, &err);
    VEC_FOREACH(file, &files) {
        CLEANUP_FREE char *path = path_join(directory, *file);

        if (after_prefix(*file, prefix) && has_suffix(*file, SUFFIX ".tmp"))
            file_remove(path, &err);
    }
    if (err.message)
        log_error("%s", err.message);
}

/* The lock is on the directory of grants, so a directory that has been made again has to be locked again. */
static int lock_grants(struct store *store, struct error *err)
{
    const char *path = store->directories[STORE_GRANTS];
    struct stat locked, present;

    if (store->lock >= 0 && fstat(store->lock, &locked) == 0 && stat(path, &present) == 0 &&
        locked.st_ino == present.st_ino)
        return 0;
    close_fd(&store->lock);
    store->lock = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (store->lock >= 0 && flock(store->lock, LOCK_EX | LOCK_NB) == 0)
        return 0;
    if (errno == EWOULDBLOCK)
        error_format(err, 0, "another node daemon is using %s", store->env->options->run_dir);
    else
        error_format_errno(err, "cannot lock %s", path);
    close_fd(&store->lock);
    return -1;
}

static int make_directories(struct store *store, struct error *err)
{
    if (directory_make(store->env->options->run_dir, 0755, err) < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(store->directories); i++)
        if (directory_make(store->directories[i], 0700, err) < 0)
            return -1;
    return lock_grants(store, err);
}

static int write_file(enum store_dir dir, const char *path, const char *text, struct error *err)
{
    return file_replace(path, text, 0600, dir == STORE_DURABLE ? FILE_DURABLE : FILE_VOLATILE, err);
}

/* Puts back the directories and files that someone has removed. */
static int repair(struct store *store, struct error *err)
{
    const char *path;
    json_t *text;

    if (make_directories(store, err) < 0)
        return -1;
    for (enum store_dir dir = 0; dir < COUNT_OF(store->contents); dir++)
        json_object_foreach(store->contents[dir], path, text) {
            if (path_exists(path))
                continue;
            if (write_file(dir, path, json_string_value(text), err) < 0)
                return -1;
            log_warning("%s was removed, and has been written again", path);
        }
    return 0;
}

static void on_check(void *context)
{
    struct store *store = context;
    ERROR(err);

    if (repair(store, &err) < 0 && !store->check_failed)
        log_error("%s", err.message);
    store->check_failed = err.message != NULL;
    timer_set(store->check, store->env->options->poll_ms);
}

int store_open(const struct node_env *env, struct store **out, struct error *err)
{
    CLEANUP(store_freep)
    struct store *store = NEW(struct store, .env = env, .lock = -1, .with_unknown_keys = json_object());

    store->directories[STORE_GRANTS] = path_join(env->options->run_dir, "grants");
    store->directories[STORE_CARDS] = path_join(env->options->run_dir, "cards");
    store->directories[STORE_DURABLE] = xstrdup(env->options->state_dir);
    if (make_directories(store, err) < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(store->directories); i++) {
        remove_temporary_files(store->directories[i], "");
        store->contents[i] = json_object();
    }
    store->check = timer_new(env->loop, on_check, store);
    timer_set(store->check, env->options->poll_ms);
    *out = TAKE(store);
    return 0;
}

void store_free(struct store *store)
{
    if (!store)
        return;
    for (size_t i = 0; i < COUNT_OF(store->directories); i++) {
        free(store->directories[i]);
        json_decref(store->contents[i]);
    }
    timer_free(store->check);
    close_fd(&store->lock);
    json_decref(store->with_unknown_keys);
    strings_clear(&store->other_format);
    free(store);
}

static char *path_of(const struct store *store, enum store_dir dir, const char *name)
{
    return xasprintf("%s/%s" SUFFIX, store->directories[dir], name);
}

strings store_names(const struct store *store, enum store_dir dir)
{
    CLEANUP(strings_clear) strings files = {0};
    strings names = {0};
    ERROR(err);

    if (directory_list(store->directories[dir], &files, &err) < 0)
        log_error("%s", err.message);
    VEC_FOREACH(file, &files)
        if (has_suffix(*file, SUFFIX) && is_plain_name(*file))
            VEC_PUSH(&names, xstrndup(*file, strlen(*file) - strlen(SUFFIX)));
    return names;
}

static int read_envelope(const char *path, struct text *content, json_t **out, struct error *err)
{
    if (file_read(path, FILE_LIMIT, content, err) < 0 ||
        json_parse(content->data, content->length, out, err) < 0)
        return -1;
    if (json_integer_at(*out, "version") < 1)
        return error_set(err, "it has no format version");
    if (json_integer_at(*out, "version") != FORMAT_VERSION)
        return 0;

    json_auto_t *digest = json_digest(json_at(*out, "data"));

    return json_equal(digest, json_at(*out, "digest")) ? 0 : error_set(err, "it does not match its digest");
}

static void set_aside(const struct store *store, const char *path, const char *why)
{
    CLEANUP_FREE char *kept = xasprintf("%s.damaged", path);

    if (rename(path, kept) < 0)
        log_error("cannot rename %s: %s", path, strerror(errno));
    node_warn(store->env, "StateDamaged", "%s is damaged (%s); it is kept as %s, and is being rebuilt", path,
              why, kept);
}

bool store_read(struct store *store, enum store_dir dir, const char *name, const struct field *fields,
                void *out)
{
    CLEANUP_FREE char *path = path_of(store, dir, name);
    CLEANUP(text_clear) struct text content = {0};
    json_auto_t *envelope = NULL;
    ERROR(err);

    if (read_envelope(path, &content, &envelope, &err) < 0) {
        if (err.code != ENOENT)
            set_aside(store, path, err.message);
        return false;
    }
    if (json_integer_at(envelope, "version") != FORMAT_VERSION) {
        node_warn(store->env, "StateUnknown",
                  "%s has format version %lld, and this release reads only %d; it is left untouched", path,
                  (long long)json_integer_at(envelope, "version"), FORMAT_VERSION);
        strings_add_once(&store->other_format, path);
        return false;
    }

    json_t *data = json_at(envelope, "data");

    fields_from_json(fields, data, out);

    json_auto_t *understood = fields_to_json(fields, out);

    if (!json_equal(understood, data))
        json_object_set(store->with_unknown_keys, path, data);
    json_object_set_new_nocheck(store->contents[dir], path, json_string_nocheck(content.data));
    return true;
}

int store_write(struct store *store, enum store_dir dir, const char *name, const struct field *fields,
                const void *object, struct error *err)
{
    CLEANUP_FREE char *path = path_of(store, dir, name);

    if (!is_plain_name(name))
        return error_set(err, "\"%s\" cannot name a file", name);
    if (strings_contain(&store->other_format, path))
        return 0;

    json_auto_t *data = fields_to_json(fields, object);

    fields_keep_unknown(fields, json_object_get(store->with_unknown_keys, path), data);

    /* This is on the path of a prepare, so the data is printed only once. */
    CLEANUP_FREE char *printed = json_print(data);
    json_auto_t *digest = json_digest_printed(printed);
    CLEANUP_FREE char *text = xasprintf("{\"data\":%s,\"digest\":\"%s\",\"version\":%d}", printed,
                                        json_string_value(digest), FORMAT_VERSION);
    ERROR(first);

    if (write_file(dir, path, text, &first) < 0) {
        if (first.code != ENOENT)
            return error_code(err, first.code, "%s", first.message);
        if (repair(store, err) < 0 || write_file(dir, path, text, err) < 0)
            return -1;
    }
    json_object_set_new_nocheck(store->contents[dir], path, json_string_nocheck(text));
    return 0;
}

int store_remove(struct store *store, enum store_dir dir, const char *name, struct error *err)
{
    CLEANUP_FREE char *path = path_of(store, dir, name);

    if (!is_plain_name(name) || strings_contain(&store->other_format, path))
        return 0;
    json_object_del(store->with_unknown_keys, path);
    if (file_remove(path, err) < 0)
        return -1;
    json_object_del(store->contents[dir], path);
    return 0;
}
