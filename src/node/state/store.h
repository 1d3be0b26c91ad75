/* The node's files. Each is {"version": 1, "digest": ..., "data": ...}, and is replaced in one step.
 *
 * Keys that a newer release added are written back as they were. A damaged file is kept as NAME.damaged. A
 * file of another format version is reported and never touched: what belongs in it then lives in memory only.
 */
#pragma once

#include "node/daemon.h"

enum store_dir {
    STORE_GRANTS,  /* by claim UID, until the next reboot */
    STORE_CARDS,   /* by UUID, likewise */
    STORE_DURABLE, /* synced to disk */
};

/* Makes the directories, and fails if another node daemon has them. */
int store_open(struct node *node, struct store **out, struct error *err);
/* Takes NULL. */
void store_free(struct store *store);

strings store_names(const struct store *store, enum store_dir dir);
/* Fills in a zeroed struct. Returns false if the file is missing or of no use; the latter raises an event. */
bool store_read(struct store *store, enum store_dir dir, const char *name, const struct field *fields,
                void *out);
int store_write(struct store *store, enum store_dir dir, const char *name, const struct field *fields,
                const void *object, struct error *err);
int store_remove(struct store *store, enum store_dir dir, const char *name, struct error *err);

/* Removes what a kill in the middle of a write has left of the files whose names start with `prefix`. */
void remove_temporary_files(const char *directory, const char *prefix);

/* Writes the node's history, and logs a failure. */
void node_save_history(struct node *node);
#define HISTORY_FILE "cards"
