/* The MPS control daemon. It has one server at a time, which it starts for the first client. */
#pragma once

#include "driver/mps.h"

#define LOG(...) mps_log("control.log", "Control", __VA_ARGS__)

enum {
    MAX_PEERS = 512
};

struct peer {
    int fd;
    enum {
        PEER_COMMANDS,
        PEER_WAITING, /* for a server of its user */
        PEER_CLIENT,
    } role;
    pid_t pid; /* as the daemon sees it */
    uid_t uid;
};

struct server {
    pid_t pid; /* 0 if none runs */
    uid_t uid;
    int starting;      /* the pipe on which it will say how its start went; below zero once it has */
    struct state born; /* or when it last had no client */
    struct mps_welcome welcome;
};

/* A default memory limit as it was set, whether or not the name is a device's. */
struct spelling {
    char device[64];
    unsigned mib;
};

struct daemon {
    bool multiuser;
    unsigned branch;  /* of the driver, such as 535 */
    uint64_t quit_at; /* 0 until it is told to quit */
    struct server server;
    struct mps_limits defaults;
    struct spelling spellings[MAX_DEVICES];
    unsigned peer_count;
    struct peer peers[MAX_PEERS]; /* in order of arrival */
};

/* Returns the exit status. */
int daemon_run(bool multiuser, bool foreground);

/* Carries out a command, and puts what it prints in `reply`. */
void daemon_obey(struct daemon *daemon, char *line, char reply[MPS_PACKET_SIZE]);

unsigned server_client_count(const struct daemon *daemon);
bool server_has_fault(const struct daemon *daemon);
/* Starts a server for this user unless there is one. False while it is starting, or has to wait for another
 * user's clients. A server that cannot start is listed until it has exited. */
bool server_provide(struct daemon *daemon, uid_t uid);
/* Reads the report of a server that was starting. If it failed, the clients that wait for it are refused. */
void server_finish_start(struct daemon *daemon);
void server_stop(struct daemon *daemon);
/* Notices a server that has died. */
void server_reap(struct daemon *daemon);
/* Answers the clients that need wait no longer. */
void server_admit(struct daemon *daemon);
