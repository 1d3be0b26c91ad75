/* The host's spec in a directory that runtimes read:
 *
 *   gpucarve.json       a link to .gpucarve/spec
 *   .gpucarve/spec      the spec
 *   .gpucarve/problem   why the server could not check the spec, for as long as that is so
 *   .gpucarve/lock      held by whoever writes the spec
 *
 * Runtimes watch only the directory itself. If copies were swapped there, each read would cause the next. */
#pragma once

#include "base/file.h"

#define SPEC_SIZE_LIMIT (16 << 20)

struct spec_dir {
    char *path, *link, *store, *spec, *problem;
    int lock_fd;
};

/* Creates what is missing, and waits until no other command works in the directory. That turn lasts until
 * spec_dir_end_turn or spec_dir_close. Returns 1 if this process has the writer's lock, and 0 if `cdi
 * serve` has it. */
int spec_dir_open(const char *path, struct spec_dir *out, struct error *err);
void spec_dir_end_turn(const struct spec_dir *dir);
/* Accepts a zeroed struct. */
void spec_dir_close(struct spec_dir *dir);

/* Renames a new link into place. That makes the runtimes which watch the directory read it again. */
int spec_dir_announce(const struct spec_dir *dir, struct error *err);

/* The paths of others' specs, of any kind, that runtimes read along with this one. */
strings spec_dir_neighbours(const struct spec_dir *dir);
/* Fails, naming them, if any of those is also of the kind nvidia.com/gpu. */
int spec_dir_check_conflicts(const struct spec_dir *dir, struct error *err);
