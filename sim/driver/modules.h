/* The kernel's lists of modules and of their device numbers, and the module nvidia-uvm. Each function returns
 * below zero and sets errno on failure. */
#pragma once

#include "driver/state.h"

/* Writes proc/devices and proc/modules. They list nvidia-uvm if its device node is there. */
int modules_publish(int root, const struct state *state);
/* Makes nvidia-uvm's device nodes, and lists it. */
int modules_load_uvm(int root, const struct state *state);
