/* Tells the moment that a new kubelet listens for device plugins.
 *
 * That kubelet admits its pods again a few tenths of a second later, and fails any that has a GPU container
 * which is not running, unless the plugin has registered by then. A plugin's own retries are too slow for it.
 */
#pragma once

#include "base/loop.h"

struct lookout;

/* NULL if the directory cannot be watched, which is logged. */
struct lookout *lookout_new(struct event_base *loop, const char *kubelet_dir, void (*sighted)(void *context),
                            void *context);
/* Takes NULL. */
void lookout_free(struct lookout *lookout);
