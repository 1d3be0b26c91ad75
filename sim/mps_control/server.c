/* The daemon's side of its server: starting and stopping it, and who may use it when. */
#include "driver/store.h"
#include "mps_control/daemon.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

unsigned server_client_count(const struct daemon *daemon)
{
    unsigned count = 0;

    for (unsigned i = 0; i < daemon->peer_count; i++)
        count += daemon->peers[i].role == PEER_CLIENT;
    return count;
}

bool server_has_fault(const struct daemon *daemon)
{
    const struct devices *devices = &daemon->server.welcome.devices;
    struct state state;

    store_read(&state);
    for (unsigned i = 0; i < devices->count && server_client_count(daemon) > 0; i++)
        if (compute_fate(&daemon->server.born, &state, devices->items[i], true))
            return true;
    return false;
}

static void forget(struct daemon *daemon)
{
    LOG("Server %d exited", daemon->server.pid);
    daemon->server.pid = 0;
    close_fd(&daemon->server.starting);
    for (struct peer *peer = daemon->peers; peer < daemon->peers + daemon->peer_count; peer++)
        if (peer->role == PEER_CLIENT)
            peer->role = PEER_COMMANDS;
}

void server_stop(struct daemon *daemon)
{
    if (!daemon->server.pid)
        return;
    kill(daemon->server.pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(daemon->server.pid, NULL, 0));
    forget(daemon);
}

_Noreturn static void become_server(int output)
{
    char self[PATH_MAX] = "", path[PATH_MAX];

    if (readlink("/proc/self/exe", self, sizeof self - 1) > 0 && dup2(output, STDOUT_FILENO) >= 0)
        execl(format_into(path, sizeof path, "%s/nvidia-cuda-mps-server", dirname(self)),
              "nvidia-cuda-mps-server", NULL);
    _exit(127);
}

static void start(struct daemon *daemon, uid_t uid)
{
    struct server *server = &daemon->server;
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return;
    pid_t child = fork();
    if (child == 0)
        become_server(ends[1]);
    close(ends[1]);
    if (child < 0) {
        close(ends[0]);
        return;
    }
    LOG("Starting new server %d for user %u", child, uid);
    server->pid = child;
    server->uid = uid;
    server->starting = ends[0];
    server->welcome = (struct mps_welcome){.limits = daemon->defaults};
}

static void answer_client(struct peer *peer, const struct mps_welcome *answer)
{
    LOG("Client %d of user %u is %s", peer->pid, peer->uid, answer->result ? "refused" : "connected");
    peer->role = answer->result ? PEER_COMMANDS : PEER_CLIENT;
    send(peer->fd, answer, sizeof *answer, MSG_NOSIGNAL | MSG_DONTWAIT);
}

void server_finish_start(struct daemon *daemon)
{
    struct server *server = &daemon->server;
    struct mps_welcome report;

    if (TEMP_FAILURE_RETRY(read(server->starting, &report, sizeof report)) == sizeof report &&
        !report.result) {
        report.limits = server->welcome.limits;
        server->welcome = report;
        close_fd(&server->starting);
        LOG("NEW SERVER %d: Ready", server->pid);
        return;
    }
    server_stop(daemon);
    for (struct peer *peer = daemon->peers; peer < daemon->peers + daemon->peer_count; peer++)
        if (peer->role == PEER_WAITING)
            answer_client(peer, &(struct mps_welcome){.result = CUDA_ERROR_MPS_CONNECTION_FAILED});
}

bool server_provide(struct daemon *daemon, uid_t uid)
{
    if (daemon->server.pid && !daemon->multiuser && daemon->server.uid != uid) {
        if (server_client_count(daemon) > 0)
            return false;
        server_stop(daemon);
    }
    if (!daemon->server.pid)
        start(daemon, uid);
    return daemon->server.starting < 0;
}

/* Only root can start a server for another user. */
static bool admit(struct daemon *daemon, struct peer *peer)
{
    struct mps_welcome answer = {.result = CUDA_ERROR_MPS_CONNECTION_FAILED};

    if (!daemon->quit_at && (geteuid() == 0 || geteuid() == peer->uid)) {
        if (!server_provide(daemon, peer->uid))
            return false;
        if (server_client_count(daemon) == 0)
            store_read(&daemon->server.born);
        if (server_has_fault(daemon))
            answer.result = CUDA_ERROR_MPS_SERVER_NOT_READY;
        else if (daemon->server.pid)
            answer = daemon->server.welcome;
    }
    answer_client(peer, &answer);
    return true;
}

void server_reap(struct daemon *daemon)
{
    if (daemon->server.pid && daemon->server.starting < 0 && waitpid(daemon->server.pid, NULL, WNOHANG) > 0)
        forget(daemon);
}

/* Clients are served in the order of their arrival. */
void server_admit(struct daemon *daemon)
{
    for (struct peer *peer = daemon->peers; peer < daemon->peers + daemon->peer_count; peer++)
        if (peer->role == PEER_WAITING && !admit(daemon, peer))
            return;
}
