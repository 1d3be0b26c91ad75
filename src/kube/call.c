#include "kube/call.h"

#include "base/log.h"
#include "kube/config_load.h"
#include "kube/connection_pool.h"
#include "kube/decode.h"
#include "kube/exec_credential.h"
#include "kube/path.h"

#include <errno.h>
#include <sys/param.h>
#include <sys/queue.h>

#define DEFAULT_DEADLINE_MS 15000
/* More calls than this at once wait their turn, so that a burst cannot use up the descriptors. */
#define SENT_LIMIT 128
#define DEFAULT_PAGE_SIZE 100
#define LIST_RESTART_LIMIT 3
#define QUOTE_LIMIT 200
#define ACCEPT_WHOLE "application/json"
#define ACCEPT_METADATA "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1," ACCEPT_WHOLE

struct kube {
    struct event_base *loop;
    struct kube_config config;
    struct exec_credential *plugin;
    struct connection_pool *pool;
    struct decoder decoder;
    int64_t deadline_ms;
    TAILQ_HEAD(, call) calls;
    unsigned sent;
};

enum call_state {
    CALL_DUE,          /* its timer will send it */
    CALL_NEEDS_PLUGIN, /* it waits for credentials */
    CALL_NEEDS_TURN,   /* it waits for another to end; its timer is the deadline */
    CALL_SENT,         /* its timer is the deadline */
};

struct call {
    TAILQ_ENTRY(call) link;
    struct kube *kube;
    struct call_options options; /* less the path and the body */
    char *path, *body;
    bool metadata_only;
    enum call_state state;
    struct timer *timer;
    struct connection *connection;
    int64_t deadline; /* 0 until it is first tried */
    unsigned throttled, restarts;
    bool watching;          /* the server has accepted it as a watch */
    bool refused;           /* the credentials were, once */
    bool fresh_credentials; /* the plugin has just run for it */
    struct error no_plugin; /* or has just failed */
    json_t *items;          /* of the pages so far */
    size_t packed;          /* how many of them pack_items has moved */
    char *next_page;
    unsigned page_size, full_page_size; /* the first is lower after a page that was too large */
};

static void send_after(struct call *call, int64_t ms)
{
    call->state = CALL_DUE;
    timer_set(call->timer, ms);
}

static void release(struct call *call)
{
    struct call *other;

    if (call->connection)
        call->kube->sent--;
    connection_pool_release(TAKE(call->connection));
    TAILQ_FOREACH(other, &call->kube->calls, link)
        if (other != call && other->state == CALL_NEEDS_TURN) {
            send_after(other, 0);
            break;
        }
}

void call_cancel(struct call *call)
{
    if (!call)
        return;
    TAILQ_REMOVE(&call->kube->calls, call, link);
    release(call);
    timer_free(call->timer);
    error_clear(&call->no_plugin);
    json_decref(call->items);
    free(call->next_page);
    free(call->path);
    free(call->body);
    free(call);
}

static void succeed(struct call *call, json_t *reply)
{
    struct call_options options = call->options;

    call_cancel(call);
    if (options.done)
        options.done(reply, NULL, options.context);
}

static void fail(struct call *call, const struct error *cause)
{
    struct call_options options = call->options;
    ERROR(failure);

    error_format(&failure, cause->code, "%s %.*s: %s", verb_name(options.verb), (int)strcspn(call->path, "?"),
                 call->path, cause->message);
    call_cancel(call);
    if (options.done)
        options.done(NULL, &failure, options.context);
    else
        log_warning("%s", failure.message);
}

static void retry_after(struct call *call, int64_t ms)
{
    release(call);
    send_after(call, ms);
}

static int parse_body(struct kube *kube, const struct response *response, json_t **out, struct error *err)
{
    size_t length = evbuffer_get_length(response->body);

    if (!length) {
        *out = json_object();
        return 0;
    }
    return decoder_parse(&kube->decoder, (const char *)evbuffer_pullup(response->body, -1), length, out, err);
}

/* A Status has the message. A proxy, or a path such as /readyz, answers in plain text. */
static void describe_refusal(struct kube *kube, const struct response *response, struct error *out)
{
    char start[QUOTE_LIMIT + 1] = "";
    json_auto_t *status = NULL;
    ERROR(ignored);

    parse_body(kube, response, &status, &ignored);
    evbuffer_copyout(response->body, start, QUOTE_LIMIT);
    start[strcspn(start, "\r\n")] = '\0';

    const char *message = json_string_at(status, "message");
    CLEANUP_FREE char *clean = one_line(message ? message : start);
    error_format(out, response->status, "%s (HTTP %d)", *clean ? clean : "refused", response->status);
}

/* Returns whether it is worth another try, and if so has arranged that. */
static bool retry_refusal(struct call *call, const struct response *response)
{
    if (response->status == HTTP_STATUS_TOO_MANY_REQUESTS && !call->options.fails_when_throttled) {
        int64_t wait_ms = response->retry_after_ms + backoff_ms(++call->throttled, 100, 2000);

        if (now_ms() + wait_ms >= call->deadline)
            return false;
        retry_after(call, wait_ms);
    } else if (response->status == HTTP_STATUS_UNAUTHORIZED && !call->refused) {
        /* The credentials may have been replaced meanwhile, and a connection keeps its certificate. */
        call->refused = true;
        retry_after(call, 0);
        connection_pool_close_idle(call->kube->pool);
        if (call->kube->plugin)
            exec_credential_expire(call->kube->plugin);
    } else if (response->status == HTTP_STATUS_GONE && call->next_page &&
               call->restarts++ < LIST_RESTART_LIMIT) {
        json_array_clear(call->items);
        call->packed = 0;
        replace_string(&call->next_page, NULL);
        retry_after(call, 0);
    } else {
        return false;
    }
    return true;
}

/* A copy of `value` in fresh memory. Parts that something else also holds are shared. */
static json_t *compact_copy(json_t *value)
{
    if (value->refcount > 1)
        return json_incref(value);
    if (!json_is_object(value) && !json_is_array(value))
        return json_copy(value);

    json_t *copy = json_is_object(value) ? json_object() : json_array(), *member;
    const char *key;

    json_object_foreach(value, key, member)
        json_object_set_new_nocheck(copy, key, compact_copy(member));
    JSON_FOREACH(item, value)
        json_array_append_new(copy, compact_copy(item));
    return copy;
}

/* What was kept of the last page lies scattered over the memory that the page had. That fragments the
 * heap, and makes each page slower to parse than the one before. So we copy it together. */
static void pack_items(struct call *call)
{
    size_t count = call->options.keep ? json_array_size(call->items) : 0;
    json_auto_t *scattered = json_array();

    for (; call->packed < count; call->packed++) {
        json_t *item = json_array_get(call->items, call->packed), *copy = compact_copy(item);

        json_array_append(scattered, item);
        json_array_set_new(call->items, call->packed, copy);
    }
}

static void take_page(struct call *call, json_t *page)
{
    const char *next = json_string_at(page, "metadata.continue");

    JSON_FOREACH(item, json_at(page, "items"))
        json_array_append_new(call->items, call->options.keep ? call->options.keep(item) : json_incref(item));
    if (next && *next) {
        replace_string(&call->next_page, next);
        call->page_size = MIN(2 * call->page_size, call->full_page_size);
        call->deadline = 0;
        retry_after(call, 0);
        return;
    }
    json_object_set(page, "items", call->items);
    succeed(call, page);
}

/* Any one object fits in an answer, but a page of large ones may not. */
static void fail_unless_page_shrinks(struct call *call, bool too_large, const struct error *failure)
{
    if (!too_large || call->page_size <= 1) {
        fail(call, failure);
        return;
    }
    call->page_size = MAX(1, call->page_size / 8);
    call->deadline = 0;
    retry_after(call, 0);
}

/* A watch sends one event a line. */
static int take_events(struct call *call, struct evbuffer *body, struct error *err)
{
    for (;;) {
        size_t length;
        CLEANUP_FREE char *line = evbuffer_readln(body, &length, EVBUFFER_EOL_LF);
        json_auto_t *event = NULL;

        if (!line)
            return 0;
        if (decoder_parse(&call->kube->decoder, line, length, &event, err) < 0)
            return error_wrap(err, "bad watch event");

        const char *type = json_string_at(event, "type"), *message = json_string_at(event, "object.message");
        if (streq(type, "ERROR"))
            return error_code(err, (int)json_integer_at(event, "object.code"), "%s",
                              message ? message : "the watch failed");
        call->options.event(type, json_at(event, "object"), call->options.context);
    }
}

static void on_progress(struct response *response, void *context)
{
    struct call *call = context;
    bool accepted = response->status / 100 == 2;
    json_auto_t *reply = NULL;
    ERROR(failure);

    if (accepted && call->options.event && !call->watching) {
        call->watching = true;
        call->options.accepted(call->options.context);
        timer_set(call->timer, call->kube->deadline_ms + call->options.watch_ms);
    }
    if (accepted && call->options.event && take_events(call, response->body, &failure) < 0) {
        fail(call, &failure);
    } else if (!response->finished) {
        return;
    } else if (response->stale) {
        retry_after(call, 0);
        connection_pool_close_idle(call->kube->pool);
    } else if (response->failure.message) {
        fail_unless_page_shrinks(call, response->too_large, &response->failure);
    } else if (!accepted) {
        describe_refusal(call->kube, response, &failure);
        if (!retry_refusal(call, response))
            fail(call, &failure);
    } else if (parse_body(call->kube, response, &reply, &failure) < 0) {
        bool too_large = failure.code == EMSGSIZE;

        error_format(&failure, 0, "bad answer: %s", failure.message);
        fail_unless_page_shrinks(call, too_large, &failure);
    } else if (call->options.paged) {
        take_page(call, reply);
    } else {
        succeed(call, reply);
    }
}

static char *page_path(const struct call *call)
{
    CLEANUP_FREE char *size = xasprintf("%u", call->page_size), *first = path_with(call->path, "limit", size);

    return call->next_page ? path_with(first, "continue", call->next_page) : TAKE(first);
}

static int try_to_send(struct call *call, struct error *err)
{
    struct kube *kube = call->kube;
    CLEANUP_FREE char *page = call->options.paged ? page_path(call) : NULL;

    pack_items(call);
    if (path_check(call->path, err) < 0)
        return -1;
    if (call->no_plugin.message)
        return error_set(err, "%s", call->no_plugin.message);
    /* Fresh credentials are tried even if they look expired: our clock may be the one that is wrong. */
    if (kube->plugin && !TAKE(call->fresh_credentials) && !exec_credential_ready(kube->plugin)) {
        call->state = CALL_NEEDS_PLUGIN;
        call->deadline = 0;
        return 0;
    }
    if (!call->deadline)
        call->deadline = now_ms() + kube->deadline_ms;
    if (kube->sent >= SENT_LIMIT) {
        call->state = CALL_NEEDS_TURN;
        timer_set(call->timer, call->deadline - now_ms());
        return 0;
    }

    const struct http_request request = {call->options.verb, page ? page : call->path,
                                         call->metadata_only ? ACCEPT_METADATA : ACCEPT_WHOLE, call->body};

    if (connection_pool_send(kube->pool, &request, on_progress, call, &call->connection, err) < 0)
        return -1;
    kube->sent++;
    call->state = CALL_SENT;
    timer_set(call->timer, call->deadline - now_ms());
    return 0;
}

static void on_timer(void *context)
{
    struct call *call = context;
    struct kube *kube = call->kube;
    ERROR(failure);

    if (call->state != CALL_DUE) {
        /* Whatever broke this connection has probably broken the idle ones too. */
        connection_pool_close_idle(kube->pool);
        error_format(&failure, 0, "%s gave no answer within %g s", kube->config.server,
                     (double)(kube->deadline_ms + (call->watching ? call->options.watch_ms : 0)) / 1000);
        fail(call, &failure);
    } else if (try_to_send(call, &failure) < 0) {
        fail(call, &failure);
    }
}

struct call *call_start(struct kube *kube, const struct call_options *options)
{
    struct call *call = NEW(struct call, .kube = kube, .options = *options);

    call->options.path = NULL;
    call->options.body = NULL;
    call->path = xstrdup(options->path);
    call->metadata_only = path_take_number(call->path, METADATA_ONLY_KEY, 0);
    if (options->paged)
        call->page_size = call->full_page_size = path_take_number(call->path, "limit", DEFAULT_PAGE_SIZE);
    call->body = options->body ? json_print(options->body) : NULL;
    call->items = options->paged ? json_array() : NULL;
    call->timer = timer_new(kube->loop, on_timer, call);
    TAILQ_INSERT_TAIL(&kube->calls, call, link);
    send_after(call, 0);
    return call;
}

static void on_credentials(const struct error *failure, void *context)
{
    struct kube *kube = context;
    struct call *call;

    connection_pool_close_idle(kube->pool);
    TAILQ_FOREACH(call, &kube->calls, link)
        if (call->state == CALL_NEEDS_PLUGIN) {
            call->fresh_credentials = true;
            if (failure)
                error_format(&call->no_plugin, 0, "%s", failure->message);
            send_after(call, 0);
        }
}

int kube_new(struct event_base *loop, const char *kubeconfig, const char *context, struct kube **out,
             struct error *err)
{
    CLEANUP(kube_freep)
    struct kube *kube = NEW(struct kube, .loop = loop, .deadline_ms = DEFAULT_DEADLINE_MS);

    TAILQ_INIT(&kube->calls);
    if (kube_config_load(kubeconfig, context, &kube->config, err) < 0 ||
        connection_pool_new(loop, &kube->config, &kube->pool, err) < 0)
        return -1;
    if (kube->config.insecure)
        log_warning("the kubeconfig turns off the check of %s's certificate", kube->config.server);
    /* As with kubectl, credentials that are given outright come first. */
    if (kube->config.plugin && !kube->config.token.text && !kube->config.certificate.text)
        kube->plugin = exec_credential_new(loop, &kube->config, on_credentials, kube);
    *out = TAKE(kube);
    return 0;
}

void kube_free(struct kube *kube)
{
    if (!kube)
        return;
    while (!TAILQ_EMPTY(&kube->calls))
        call_cancel(TAILQ_FIRST(&kube->calls));
    exec_credential_free(kube->plugin);
    connection_pool_free(kube->pool);
    decoder_clear(&kube->decoder);
    kube_config_clear(&kube->config);
    free(kube);
}

void kube_set_deadline(struct kube *kube, int64_t ms)
{
    kube->deadline_ms = ms;
}

const char *kube_server(const struct kube *kube)
{
    return kube->config.server;
}

const char *kube_namespace(const struct kube *kube)
{
    return kube->config.namespace;
}

struct event_base *kube_loop(const struct kube *kube)
{
    return kube->loop;
}
