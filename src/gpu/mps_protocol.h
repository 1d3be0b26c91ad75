/* What the node daemon and the MPS supervisor say to each other, over a channel.
 *
 * The two are upgraded apart. A request names its protocol, and members that the other side does not know are
 * passed over, so the number changes only when a meaning does.
 *
 *   {"protocol": 1, "verb": "ensure", "device": UUID, "limits": {"memoryMiB": N, "computePercent": N}}
 *   {"protocol": 1, "verb": "stop", "device": UUID}
 *
 * The reply to "ensure" has "singleUser": true if the driver's MPS serves only one UID at a time. */
#pragma once

#include "base/fields.h"

#define MPS_PROTOCOL 1
/* The name of a control daemon's socket in its pipe directory. */
#define MPS_CONTROL_SOCKET "control"

/* Of struct mps_limits. */
extern const struct field mps_limits_fields[];

char *mps_socket_path(const char *run_dir);
/* Holds a directory for each daemon, named for its device. */
char *mps_daemons_dir(const char *run_dir);
