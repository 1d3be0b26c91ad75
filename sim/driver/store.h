/* The file that holds the state, shared by every process that uses one driver root.
 *
 * It is changed in place, and is hard-linked as the driver's firmware: that is how it reaches a container.
 * It holds two copies of the state. A writer fills the idle one and then counts up the generation, so a kill
 * at any point leaves the old state or the new, and a reader needs no lock. */
#pragma once

#include "driver/state.h"

#define STORE_PATH ".sim/state"
#define STORE_FIRMWARE_NAME "gsp_ga10x.bin"
/* Where `gpucarve-sim serve` lends write access to those who have the store on a read-only mount. */
#define STORE_SOCKET "run/nvidia-persistenced/socket"

/* Makes the store of a new driver root. */
int store_create(int root, const struct state *state);
/* Uses the store of that driver root from now on. */
int store_open(const char *root);
/* Uses the store of the driver root that this code was loaded from, else the firmware of its version. */
int store_find(void);

/* Whether the store was found as firmware, which is to say that the driver was injected. */
bool store_in_container(void);
/* Whether the driver root has gone, even if a new one has taken its place. */
bool store_is_removed(void);
/* The driver root; "" in a container. */
const char *store_root(void);
/* Opens the root as a directory for the *at functions. */
int store_open_root(void);
/* A new open file description. */
int store_open_file(int flags);

/* Returns the generation of what it read. */
unsigned store_read(struct state *out);
/* Returns when the store may have moved on from `generation`, and after `ms` at the latest. */
void store_wait(unsigned generation, unsigned ms);

struct transaction {
    int fd, lender;
    bool writable;
};

#define NO_TURN ((struct transaction){.fd = -1, .lender = -1})
#define TURN(name) CLEANUP(store_end) struct transaction name = NO_TURN

/* Begins a transaction: waits until no other thread or process has one, and reads the state. Fails if it
 * is to be `writable` and there is no way to write. */
int store_begin(struct transaction *transaction, bool writable, struct state *out);
/* Publishes `state` if it differs, and brings the driver root's files in line with it. */
int store_commit(const struct transaction *transaction, const struct state *state);
void store_end(struct transaction *transaction);
/* Updates the files that a writer could not, because it was killed or had no driver root. */
void store_repair(void);

/* The call log is the tail of the file. */
int store_log_add(const struct transaction *transaction, const char *line);
int store_log_clear(const struct transaction *transaction);
int store_log_print(int fd);
