#include "controller/runtime/api_writer.h"

#include "base/log.h"

#include <time.h>

/* How long the watch may take to show a write before it is made again. */
#define LAG_MS 2000
#define RETRY_MAX_MS 30000
#define OPEN_CALLS_MAX 16

struct write {
    struct writer *writer;
    char *key;
    bool open;
    unsigned failures;
    int64_t again_at_ms;
};

struct writer {
    struct kube *kube;
    struct timer *wake;
    VEC(struct write *) writes;
    unsigned open;
    int refusal;
};

struct writer *writer_new(struct kube *kube, struct timer *wake)
{
    return NEW(struct writer, .kube = kube, .wake = wake);
}

static void write_free(struct write **write)
{
    free((*write)->key);
    free(*write);
}

void writer_free(struct writer *writer)
{
    if (!writer)
        return;
    VEC_CLEAR(&writer->writes, write_free);
    free(writer);
}

static void on_written(UNUSED json_t *reply, const struct error *failure, void *context)
{
    struct write *write = context;
    struct writer *writer = write->writer;
    int64_t wait_ms = failure ? backoff_ms(++write->failures, 500, RETRY_MAX_MS) : LAG_MS;

    if (failure && failure->code != HTTP_STATUS_NOT_FOUND && failure->code != HTTP_STATUS_CONFLICT) {
        log_warning("cannot %s: %s", write->key, failure->message);
        writer->refusal = failure->code;
    }
    write->open = false;
    write->again_at_ms = now_ms() + wait_ms;
    timer_set_by(writer->wake, writer->open-- == OPEN_CALLS_MAX ? 0 : wait_ms);
}

/* Forgets on the way those that no one has asked for again. */
static struct write *find(struct writer *writer, const char *key)
{
    for (size_t i = writer->writes.count; i-- > 0;) {
        struct write **write = &writer->writes.items[i];

        if (streq((*write)->key, key))
            return *write;
        if (!(*write)->open && now_ms() > (*write)->again_at_ms + RETRY_MAX_MS) {
            write_free(write);
            VEC_REMOVE(&writer->writes, write);
        }
    }
    return *VEC_PUSH(&writer->writes, NEW(struct write, .writer = writer, .key = xstrdup(key)));
}

bool writer_send(struct writer *writer, enum kube_verb verb, const char *path, const json_t *seen,
                 json_t *body)
{
    json_auto_t *taken = body;
    const char *version = json_string_at(seen, "metadata.resourceVersion");
    CLEANUP_FREE char *key =
        verb == KUBE_POST
            ? xasprintf("create %s/%s", path, json_string_at(body, "metadata.name"))
            : xasprintf("%s %s at version %s", verb == KUBE_DELETE ? "delete" : "update", path, version);
    struct write *write = find(writer, key);

    if (write->open || writer->open == OPEN_CALLS_MAX)
        return false;
    if (now_ms() < write->again_at_ms) {
        timer_set_by(writer->wake, write->again_at_ms - now_ms());
        return false;
    }
    write->open = true;
    writer->open++;
    kube_call(writer->kube, verb, path, TAKE(taken), on_written, write);
    return true;
}

int writer_take_refusal(struct writer *writer)
{
    return TAKE(writer->refusal);
}

json_t *deletion_of(const json_t *seen)
{
    return json_build("{s:{s:O}}", "preconditions", "resourceVersion",
                      json_at(seen, "metadata.resourceVersion"));
}

char *api_time(bool micro)
{
    struct timespec now;
    struct tm parts;
    char seconds[sizeof("2000-01-01T00:00:00")];

    clock_gettime(CLOCK_REALTIME, &now);
    if (!strftime(seconds, sizeof(seconds), "%FT%T", gmtime_r(&now.tv_sec, &parts)))
        abort();
    return micro ? xasprintf("%s.%06ldZ", seconds, now.tv_nsec / 1000) : xasprintf("%sZ", seconds);
}
