#include "rpc/server.h"

#include "base/socket.h"
#include "base/text.h"
#include "rpc/http2.h"

#include <sys/param.h>
#include <sys/queue.h>

#define REQUEST_LIMIT (1 << 20)
#define STREAM_LIMIT 256
#define CONNECTION_LIMIT 32
/* The most bytes of unfinished requests on one connection. */
#define PENDING_BYTES_LIMIT (2 << 20)
#define UNANSWERED_LIMIT 1024
#define STATUS_TEXT_LIMIT 2048

struct grpc_server {
    struct event_base *loop;
    struct listener *listener;
    const struct grpc_method *methods;
    void *context;
    TAILQ_HEAD(, connection) connections;
    LIST_HEAD(, grpc_call) calls;
    unsigned connection_count, unanswered;
    struct evbuffer *state; /* the latest that was published */
    uint64_t state_number;
};

struct connection {
    TAILQ_ENTRY(connection) entry;
    struct grpc_server *server;
    nghttp2_session *session;
    struct http2 *link;
    size_t pending_bytes;
};

enum phase {
    PHASE_RECEIVING,
    PHASE_HANDLING,
    PHASE_STREAMING,
    PHASE_ANSWERED,
};

/* It lives while its stream is open or its handler holds it. */
struct grpc_call {
    LIST_ENTRY(grpc_call) entry;
    struct grpc_server *server;
    struct connection *connection; /* NULL once the stream is closed */
    int32_t stream;
    enum phase phase;
    const struct grpc_method *method;
    struct evbuffer *input, *output;
    size_t pending_bytes;
    ProtobufCMessage *request;
    uint64_t state_number; /* the latest that it was sent */
};

static void call_free(struct grpc_call *call)
{
    LIST_REMOVE(call, entry);
    evbuffer_free(call->input);
    evbuffer_free(call->output);
    message_free(call->request);
    free(call);
}

static void enter_phase(struct grpc_call *call, enum phase phase)
{
    if (call->connection)
        call->connection->pending_bytes -= TAKE(call->pending_bytes);
    evbuffer_drain(call->input, SIZE_MAX);
    call->server->unanswered += (phase == PHASE_HANDLING) - (call->phase == PHASE_HANDLING);
    call->phase = phase;
}

static void call_detach(struct grpc_call *call)
{
    call->connection->pending_bytes -= call->pending_bytes;
    call->connection = NULL;
    if (call->phase != PHASE_HANDLING)
        call_free(call);
}

static ssize_t provide_data(nghttp2_session *session, int32_t stream, uint8_t *buffer, size_t room,
                            uint32_t *flags, nghttp2_data_source *source, UNUSED void *connection)
{
    struct grpc_call *call = source->ptr;
    struct grpc_server *server = call->server;
    nghttp2_nv success = http2_header("grpc-status", "0");

    if (call->phase == PHASE_STREAMING && !evbuffer_get_length(call->output)) {
        if (call->state_number == server->state_number)
            return NGHTTP2_ERR_DEFERRED;
        evbuffer_add(call->output, evbuffer_pullup(server->state, -1), evbuffer_get_length(server->state));
        call->state_number = server->state_number;
    }

    int length = evbuffer_remove(call->output, buffer, room);
    if (call->phase == PHASE_ANSWERED && !evbuffer_get_length(call->output)) {
        *flags |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
        nghttp2_submit_trailer(session, stream, &success, 1);
    }
    return length;
}

static void start_response(struct grpc_call *call)
{
    nghttp2_nv headers[] = {http2_header(":status", "200"), http2_header("content-type", "application/grpc")};

    nghttp2_submit_response(call->connection->session, call->stream, headers, COUNT_OF(headers),
                            &(nghttp2_data_provider){.source.ptr = call, .read_callback = provide_data});
    http2_flush(call->connection->link);
}

/* Returns whether anyone is still there to hear the answer. If not, the call is gone. */
static bool mark_answered(struct grpc_call *call)
{
    enter_phase(call, PHASE_ANSWERED);
    message_free(TAKE(call->request));
    if (call->connection)
        return true;
    call_free(call);
    return false;
}

void grpc_reply(struct grpc_call *call, const ProtobufCMessage *reply)
{
    message_write(call->output, reply);
    if (mark_answered(call))
        start_response(call);
}

static char *escape_status_text(const char *message)
{
    struct text escaped = {0};

    for (const char *at = message; *at && escaped.length < STATUS_TEXT_LIMIT; at++) {
        bool inner_space = *at == ' ' && at > message && at[1] && escaped.length + 1 < STATUS_TEXT_LIMIT;
        unsigned char byte = (unsigned char)*at;

        text_add(&escaped, inner_space || (byte > ' ' && byte <= '~' && byte != '%') ? "%c" : "%%%02X", byte);
    }
    return text_take(&escaped);
}

void grpc_fail(struct grpc_call *call, enum grpc_status status, const char *message)
{
    CLEANUP_FREE char *number = xasprintf("%d", status), *text = escape_status_text(message);
    nghttp2_nv headers[] = {http2_header(":status", "200"), http2_header("content-type", "application/grpc"),
                            http2_header("grpc-status", number), http2_header("grpc-message", text)};

    if (!mark_answered(call))
        return;
    nghttp2_submit_response(call->connection->session, call->stream, headers, COUNT_OF(headers), NULL);
    http2_flush(call->connection->link);
}

static void dispatch(struct grpc_call *call)
{
    ERROR(err);

    if (!call->method) {
        grpc_fail(call, GRPC_UNIMPLEMENTED, "there is no such method");
    } else if (call->server->unanswered >= UNANSWERED_LIMIT) {
        grpc_fail(call, GRPC_RESOURCE_EXHAUSTED, "too many calls are in progress");
    } else if (message_read(call->input, call->method->request, &call->request, &err) < 0) {
        grpc_fail(call, err.code, err.message);
    } else if (call->method->handle) {
        enter_phase(call, PHASE_HANDLING);
        call->method->handle(call, call->request, call->server->context);
    } else {
        enter_phase(call, PHASE_STREAMING);
        start_response(call);
    }
}

static int on_stream_begun(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct connection *connection = context;

    if (frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;

    struct grpc_call *call = NEW(struct grpc_call, .server = connection->server, .connection = connection,
                                 .stream = frame->hd.stream_id, .input = allocated(evbuffer_new()),
                                 .output = allocated(evbuffer_new()));
    LIST_INSERT_HEAD(&connection->server->calls, call, entry);
    nghttp2_session_set_stream_user_data(session, call->stream, call);
    return 0;
}

static struct grpc_call *receiving_call(nghttp2_session *session, int32_t stream)
{
    struct grpc_call *call = nghttp2_session_get_stream_user_data(session, stream);

    return call && call->phase == PHASE_RECEIVING ? call : NULL;
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     UNUSED size_t name_length, const uint8_t *value, UNUSED size_t value_length,
                     UNUSED uint8_t flags, UNUSED void *connection)
{
    struct grpc_call *call = receiving_call(session, frame->hd.stream_id);

    if (call && streq((const char *)name, ":path"))
        for (const struct grpc_method *method = call->server->methods; method->path; method++)
            if (streq((const char *)value, method->path))
                call->method = method;
    return 0;
}

static int on_data(nghttp2_session *session, UNUSED uint8_t flags, int32_t stream, const uint8_t *data,
                   size_t length, void *context)
{
    struct connection *connection = context;
    struct grpc_call *call = receiving_call(session, stream);
    ERROR(err);

    if (!call)
        return 0;
    evbuffer_add(call->input, data, length);
    call->pending_bytes += length;
    connection->pending_bytes += length;
    if (message_check(call->input, REQUEST_LIMIT, &err) < 0)
        grpc_fail(call, err.code, err.message);
    else if (connection->pending_bytes > PENDING_BYTES_LIMIT)
        grpc_fail(call, GRPC_RESOURCE_EXHAUSTED, "too many large requests are coming in at once");
    return 0;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, UNUSED void *connection)
{
    struct grpc_call *call = receiving_call(session, frame->hd.stream_id);
    bool has_content = frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA;

    if (call && has_content && frame->hd.flags & NGHTTP2_FLAG_END_STREAM)
        dispatch(call);
    return 0;
}

static int on_stream_closed(nghttp2_session *session, int32_t stream, UNUSED uint32_t code,
                            UNUSED void *connection)
{
    struct grpc_call *call = nghttp2_session_get_stream_user_data(session, stream);

    if (call)
        call_detach(call);
    return 0;
}

static void connection_free(void *context)
{
    struct connection *connection = context;
    struct grpc_server *server = connection->server;

    http2_free(connection->link);
    for (struct grpc_call *call = LIST_FIRST(&server->calls), *next; call; call = next) {
        next = LIST_NEXT(call, entry);
        if (call->connection == connection)
            call_detach(call);
    }
    TAILQ_REMOVE(&server->connections, connection, entry);
    server->connection_count--;
    free(connection);
}

/* Ranks connections for closing. A subscriber only has to reconnect, whereas a call in progress would be
 * lost. */
static int cost_of_closing(const struct connection *connection)
{
    static const int of_phase[PHASE_ANSWERED + 1] = {[PHASE_STREAMING] = 1, [PHASE_HANDLING] = 2};
    const struct grpc_call *call;
    int most = 0;

    LIST_FOREACH(call, &connection->server->calls, entry)
        if (call->connection == connection)
            most = MAX(most, of_phase[call->phase]);
    return most;
}

static void make_room(struct grpc_server *server)
{
    struct connection *least = TAILQ_FIRST(&server->connections), *connection;

    TAILQ_FOREACH(connection, &server->connections, entry)
        if (cost_of_closing(connection) < cost_of_closing(least))
            least = connection;
    connection_free(least);
}

static nghttp2_session *session_new(struct connection *connection)
{
    CLEANUP(nghttp2_session_callbacks_delp) nghttp2_session_callbacks *callbacks = http2_callbacks_new();
    nghttp2_settings_entry limit = {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, STREAM_LIMIT};
    nghttp2_session *session = NULL;

    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_stream_begun);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
    nghttp2_session_server_new(&session, callbacks, connection);
    nghttp2_submit_settings(allocated(session), NGHTTP2_FLAG_NONE, &limit, 1);
    return session;
}

static void on_accepted(int fd, void *context)
{
    struct grpc_server *server = context;

    if (server->connection_count == CONNECTION_LIMIT)
        make_room(server);

    struct connection *connection = NEW(struct connection, .server = server);
    connection->session = session_new(connection);
    connection->link = http2_new(server->loop, fd, connection->session, connection_free, connection);
    TAILQ_INSERT_TAIL(&server->connections, connection, entry);
    server->connection_count++;
}

int grpc_server_new(struct event_base *loop, const char *socket_path, const struct grpc_method *methods,
                    void *context, struct grpc_server **out, struct error *err)
{
    struct grpc_server *server = NEW(struct grpc_server, .loop = loop, .methods = methods, .context = context,
                                     .state = allocated(evbuffer_new()));

    TAILQ_INIT(&server->connections);
    if (listener_new(loop, socket_path, on_accepted, server, &server->listener, err) < 0) {
        grpc_server_free(server);
        return -1;
    }
    *out = server;
    return 0;
}

void grpc_server_free(struct grpc_server *server)
{
    if (!server)
        return;
    listener_free(server->listener);
    while (!TAILQ_EMPTY(&server->connections))
        connection_free(TAILQ_FIRST(&server->connections));
    while (!LIST_EMPTY(&server->calls))
        call_free(LIST_FIRST(&server->calls));
    evbuffer_free(server->state);
    free(server);
}

void grpc_publish(struct grpc_server *server, const ProtobufCMessage *state)
{
    struct grpc_call *call;

    evbuffer_drain(server->state, SIZE_MAX);
    message_write(server->state, state);
    server->state_number++;
    LIST_FOREACH(call, &server->calls, entry)
        if (call->phase == PHASE_STREAMING) {
            nghttp2_session_resume_data(call->connection->session, call->stream);
            http2_flush(call->connection->link);
        }
}

bool grpc_has_subscriber(const struct grpc_server *server)
{
    const struct grpc_call *call;

    LIST_FOREACH(call, &server->calls, entry)
        if (call->phase == PHASE_STREAMING)
            return true;
    return false;
}
