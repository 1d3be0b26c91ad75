#include "gpu/mps_guard.h"

#include "base/file.h"
#include "base/socket.h"
#include "gpu/mps_protocol.h"

#include <sys/socket.h>
#include <unistd.h>

#define GREETING "OUTBHELL"

struct mps_guard {
    struct event *incoming;
};

bool mps_pipe_has_listener(const char *pipe_dir)
{
    CLEANUP_FREE char *path = path_join(pipe_dir, MPS_CONTROL_SOCKET);

    return packet_socket_has_listener(path);
}

static void on_incoming(evutil_socket_t listening, UNUSED short what, UNUSED void *context)
{
    CLEANUP(close_fd) int client = accept4(listening, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

    if (client >= 0)
        send(client, GREETING, sizeof(GREETING), MSG_NOSIGNAL);
}

int mps_guard_new(struct event_base *loop, const char *pipe_dir, struct mps_guard **out, struct error *err)
{
    CLEANUP_FREE char *path = path_join(pipe_dir, MPS_CONTROL_SOCKET);
    int fd = packet_socket_listen(path, err);

    if (fd < 0)
        return -1;
    *out = NEW(struct mps_guard,
               .incoming = allocated(event_new(loop, fd, EV_READ | EV_PERSIST, on_incoming, NULL)));
    event_add((*out)->incoming, NULL);
    return 0;
}

void mps_guard_free(struct mps_guard *guard)
{
    if (!guard)
        return;

    int fd = event_get_fd(guard->incoming);

    event_free(guard->incoming);
    close(fd);
    free(guard);
}
