/* The MPS processes that belong to one daemon directory. A server is not our child: it can outlive its
 * control daemon, and us, and it holds the device for as long as it lives. */
#pragma once

#include "base/vec.h"
#include "mps/daemon_dir.h"

#include <sys/types.h>

typedef VEC(pid_t) process_set;

/* Drops the members that have ended, and adds those that run now. */
void process_set_update(process_set *members, const struct daemon_dir *dir);
void process_set_kill(const process_set *members);
