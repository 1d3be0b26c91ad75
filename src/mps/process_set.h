/* The MPS processes of one home. A server is not our child: it can outlive its control daemon, and us, and it
 * holds the device for as long as it lives. */
#pragma once

#include "base/vec.h"
#include "mps/daemon_dir.h"

#include <sys/types.h>

typedef VEC(pid_t) family;

/* Drops the members that have ended, and adds those that run now. */
void family_update(family *members, const struct home *home);
void family_kill(const family *members);
