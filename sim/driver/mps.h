/* What the MPS control daemon, its server and their clients say to one another. Each packet on the daemon's
 * socket is a command as people type it, or MPS_HELLO. The daemon first sends MPS_GREETING. */
#pragma once

#include "driver/compute.h"

#include <sys/types.h>
#include <sys/un.h>

#define MPS_HELLO "\001"
/* As the real daemon's. The real libcuda runs without MPS unless it receives this, and fails if the
 * connection ends afterwards. */
#define MPS_GREETING "OUTBHELL"

enum {
    MPS_PACKET_SIZE = 1 << 14
};

/* For each process. Zero is no limit. */
struct mps_limits {
    double compute_percent;
    unsigned memory_mib[MAX_DEVICES]; /* by ordinal */
};

/* A server writes one to its standard output. The daemon adds the limits, and answers MPS_HELLO with it.
 * Anything that it sends later means that the client is terminated. */
struct mps_welcome {
    CUresult result;
    struct process server;
    dev_t shared_memory;
    struct devices devices;
    struct mps_limits limits;
};

const char *mps_pipe_directory(void);
/* False if the path is too long for a socket. */
bool mps_address(struct sockaddr_un *out);
/* Below zero if nothing listens, or what listens sends no greeting. */
int mps_connect(void);
/* Which file system /dev/shm is. A server and its clients must have the same. */
dev_t mps_shared_memory(void);

/* Such as "4096M" or "1G". */
bool mps_parse_size(const char *text, unsigned *mib);
bool mps_parse_percent(const char *text, double *percent);

/* Whether the machine that was `born` has been restarted or removed, which no process outlives. */
bool mps_outlived(const struct state *born, const struct state *state);
/* Makes this process and its servers log to standard error, as the real ones do under -f. */
void mps_log_to_output(void);
/* Adds a line to the log of that name, such as "control.log". `source` is "Control", "Server" or "Other". */
void mps_log(const char *name, const char *source, const char *format, ...) PRINTF(3, 4);
