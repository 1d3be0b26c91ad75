/* Unix sockets, at paths of any length. */
#pragma once

#include "base/error.h"
#include "base/loop.h"

struct listener;

/* Listens at `path`, for this user only, in place of whatever was there, and makes the directory if need be.
 * If the socket is removed it is back within a second. `accepted` takes over each descriptor. */
int listener_new(struct event_base *loop, const char *path, void (*accepted)(int fd, void *context),
                 void *context, struct listener **out, struct error *err);
/* Removes the socket, unless another process has replaced it. Takes NULL. */
void listener_free(struct listener *listener);

/* Gives a non-blocking descriptor at once, or fails with errno as the code. */
int socket_connect(const char *path, struct error *err);

/* Sockets of the type SOCK_SEQPACKET, which MPS uses. */
bool packet_socket_has_listener(const char *path);
/* Listens for every user, and replaces what was at `path` in one step. Gives a non-blocking descriptor. */
int packet_socket_listen(const char *path, struct error *err);
