/* Uses inotify to learn at once when a new kubelet listens for device plugins.
 *
 * That kubelet admits its pods again a few tenths of a second later. It fails any pod with a GPU container
 * that is not running, unless the plugin has registered by then. A plugin's own retries are too slow for
 * that. */
#pragma once

#include "base/loop.h"

struct kubelet_watch;

/* NULL if the directory cannot be watched, which is logged. */
struct kubelet_watch *kubelet_watch_new(struct event_base *loop, const char *kubelet_dir,
                                        void (*started)(void *context), void *context);
/* Takes NULL. */
void kubelet_watch_free(struct kubelet_watch *watch);
