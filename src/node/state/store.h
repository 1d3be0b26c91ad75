/* The node daemon's files. Each is {"version": 1, "digest": ..., "data": ...}, and is replaced atomically.
 *
 * Keys that a newer release added are written back unchanged. A damaged file is kept as NAME.damaged. A file
 * of another format version is reported and never touched, so what belongs in it lives in memory only.
 *
 * If someone removes a file that the store has read or written, or its directory, the store puts it back. */
#pragma once

#include "node/state/env.h"

enum store_dir {
    STORE_GRANTS,  /* a file for each claim, by UID; gone after a reboot */
    STORE_CARDS,   /* a file for each card, by UUID; gone after a reboot */
    STORE_DURABLE, /* synced to disk */
};

/* Makes the directories and locks them. Fails if another node daemon holds the lock. */
int store_open(const struct node_env *env, struct store **out, struct error *err);
/* Takes NULL. */
void store_free(struct store *store);

strings store_names(const struct store *store, enum store_dir dir);
/* Fills in a zeroed struct. Returns false if the file is missing or unusable; the latter raises an event. */
bool store_read(struct store *store, enum store_dir dir, const char *name, const struct field *fields,
                void *out);
int store_write(struct store *store, enum store_dir dir, const char *name, const struct field *fields,
                const void *object, struct error *err);
int store_remove(struct store *store, enum store_dir dir, const char *name, struct error *err);

/* Removes the temporary files, starting with `prefix`, of writes that a kill interrupted. */
void remove_temporary_files(const char *directory, const char *prefix);
