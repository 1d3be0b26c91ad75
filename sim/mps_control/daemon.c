#include "mps_control/daemon.h"

#include "driver/fault.h"
#include "driver/own_version.h"
#include "driver/store.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define PID_FILE "nvidia-cuda-mps-control.pid"

enum {
    TICK_MS = 500
};

static volatile sig_atomic_t told_to_stop;

static void on_signal(int number)
{
    told_to_stop |= number != SIGCHLD;
}

/* The lock lasts as long as the process, so the files of a dead daemon stop no one. */
static int claim_directory(void)
{
    mkdir(mps_pipe_directory(), 0755);
    int directory = open(mps_pipe_directory(), O_PATH | O_DIRECTORY | O_CLOEXEC);
    int lock = directory < 0 ? -1 : openat(directory, "control_lock", O_RDWR | O_CREAT | O_CLOEXEC, 0644);

    if (lock < 0)
        fail(1, "Cannot use the pipe directory %s: %m", mps_pipe_directory());
    if (flock(lock, LOCK_EX | LOCK_NB) < 0)
        fail(1, "An instance of this daemon is already running");
    return directory;
}

static int open_socket(int directory)
{
    int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    struct sockaddr_un address;

    unlinkat(directory, "control", 0);
    if (!mps_address(&address) || bind(listener, (struct sockaddr *)&address, sizeof address) < 0 ||
        fchmodat(directory, "control", 0666, 0) < 0 || listen(listener, SOMAXCONN) < 0)
        close_fd(&listener);
    return listener;
}

static void write_pid(int directory)
{
    CLEANUP(close_fd) int fd = openat(directory, PID_FILE, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);

    dprintf(fd, "%d\n", getpid());
}

/* The first process exits when the descriptor that is returned is closed. */
static int detach(void)
{
    int ends[2];
    pid_t child;
    char byte;

    if (pipe2(ends, O_CLOEXEC) < 0 || (child = fork()) < 0)
        fail(1, "Cannot start the daemon: %m");
    close(ends[child > 0]);
    if (child > 0)
        exit(read(ends[0], &byte, 1) != 0);
    setsid();
    CLEANUP(close_fd) int null = open("/dev/null", O_RDWR);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(null, fd);
    return ends[1];
}

/* For `gpucarve-sim show`. The daemon itself has no device open, and starts even if it has none. */
static void announce(void)
{
    struct devices devices;
    struct state state;
    TURN(transaction);

    if (store_begin(&transaction, false, &state) < 0)
        return;
    compute_reachable(&state, &devices);
    if (compute_choose(&state, &devices))
        devices = (struct devices){1, {whole_card(NONE)}};
    for (unsigned i = 0; i < devices.count; i++)
        lease_take_daemon(&state, devices.items[i]);
}

static void accept_peers(struct daemon *daemon, int listener)
{
    for (int fd; daemon->peer_count < MAX_PEERS && (fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC)) >= 0;) {
        struct ucred who = {0};
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &who, &(socklen_t){sizeof who});
        daemon->peers[daemon->peer_count++] = (struct peer){fd, PEER_COMMANDS, who.pid, who.uid};
        send(fd, MPS_GREETING, sizeof MPS_GREETING, MSG_NOSIGNAL | MSG_DONTWAIT);
    }
}

/* Whoever can reach the socket may give any command. */
static void hear(struct daemon *daemon, struct peer *peer)
{
    static char line[MPS_PACKET_SIZE], reply[MPS_PACKET_SIZE];
    ssize_t size = recv(peer->fd, line, sizeof line - 1, MSG_DONTWAIT);
    struct state state;

    if (size <= 0) {
        peer->role = PEER_COMMANDS;
        close_fd(&peer->fd);
        return;
    }
    line[size] = '\0';
    if (streq(line, MPS_HELLO)) {
        LOG("Client %d of user %u asks for a server", peer->pid, peer->uid);
        peer->role = PEER_WAITING;
        return;
    }
    CLEANUP(fault_leave) struct fault_outcome outcome = fault_enter("nvidia-cuda-mps-command", NONE, &state);
    if (outcome.error)
        format_into(reply, sizeof reply, "Error %u\n", outcome.error);
    else
        daemon_obey(daemon, line, reply);
    send(peer->fd, reply, strlen(reply) + 1, MSG_NOSIGNAL | MSG_DONTWAIT);
}

static void take_turn(struct daemon *daemon, int listener)
{
    struct pollfd watched[2 + MAX_PEERS] = {{listener, daemon->peer_count < MAX_PEERS ? POLLIN : 0, 0}};
    unsigned count = daemon->peer_count, kept = 0;

    for (unsigned i = 0; i < count; i++)
        watched[1 + i] = (struct pollfd){daemon->peers[i].fd, POLLIN, 0};
    watched[1 + count] = (struct pollfd){daemon->server.starting, POLLIN, 0};
    poll(watched, 2 + count, TICK_MS);
    if (watched[1 + count].revents)
        server_finish_start(daemon);
    server_reap(daemon);
    for (unsigned i = 0; i < count; i++)
        if (watched[1 + i].revents)
            hear(daemon, &daemon->peers[i]);
    for (unsigned i = 0; i < count; i++)
        if (daemon->peers[i].fd >= 0)
            daemon->peers[kept++] = daemon->peers[i];
    daemon->peer_count = kept;
    accept_peers(daemon, listener);
    server_admit(daemon);
}

static bool is_done(const struct daemon *daemon, const struct state *born)
{
    struct state state;

    store_read(&state);
    return told_to_stop || mps_outlived(born, &state) ||
           (daemon->quit_at && (server_client_count(daemon) == 0 || monotonic_ms() >= daemon->quit_at));
}

int daemon_run(bool multiuser, bool foreground)
{
    static const int signals[] = {SIGTERM, SIGINT, SIGCHLD};
    static struct daemon daemon = {.defaults.compute_percent = 100, .server.starting = -1};
    struct state born;

    daemon.multiuser = multiuser;
    daemon.branch = own_branch();
    if (foreground)
        mps_log_to_output();
    if (multiuser && geteuid() != 0)
        fail(1, "A multi-user server must be run as root");
    if (store_find() < 0)
        fail(1, "Cannot find the driver");
    struct fault_outcome outcome = fault_enter("nvidia-cuda-mps-control", NONE, &born);
    if (outcome.error)
        fail(1, "Cannot start the daemon: error %u", outcome.error);

    int directory = claim_directory(), starter = foreground ? -1 : detach();
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        sigaction(signals[i], &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART}, NULL);
    LOG("Starting control daemon using socket %s/control", mps_pipe_directory());
    announce();
    int listener = open_socket(directory);
    if (listener < 0) {
        LOG("Cannot listen on the control socket");
        return 1;
    }
    write_pid(directory);
    close_fd(&starter);
    fault_leave(&outcome);

    while (!is_done(&daemon, &born))
        take_turn(&daemon, listener);
    server_stop(&daemon);
    unlinkat(directory, "control", 0);
    unlinkat(directory, PID_FILE, 0);
    LOG("Exit with status 0");
    return 0;
}
