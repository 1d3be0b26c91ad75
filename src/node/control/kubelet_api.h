/* The interface of node/dra and node/device_plugin: the two APIs through which pods can get their pieces. */
#pragma once

#include <stdbool.h>

/* Each implementation's struct starts with this one. */
struct kubelet_api {
    /* The offers may have changed. Once the cluster has them, it calls node_mark_published. */
    void (*publish)(struct kubelet_api *api);
    void (*free)(struct kubelet_api *api);
    bool ready; /* the node's `publish.overlap` is known, and the kubelet can be served */
};
