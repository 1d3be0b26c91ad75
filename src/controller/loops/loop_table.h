/* The list of the controller's loops. */
#pragma once

#include "controller/runtime/control_loop.h"

/* NULL ends it. */
extern const struct control_loop_type *const control_loops[];
