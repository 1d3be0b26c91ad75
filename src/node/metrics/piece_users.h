/* Finds the containers of a pod that a piece is counted for. */
#pragma once

#include "core/ledger/ledger.h"

/* How a container comes by pieces. The later kinds are used only if a pod has none of an earlier kind. */
enum user_kind {
    USER_RUNNING, /* a container or a sidecar that names the claim or the resource */
    USER_INIT,    /* an ordinary init container that does */
    USER_FIRST,   /* the pod's first container, for a piece that no container names */
};

struct piece_user {
    char *namespace, *pod, *container;
    enum user_kind kind;
    char *claim, *request; /* under DRA. Without a request, it has all of the claim */
    char *resource;        /* under the device plugin API */
    uint64_t weight;       /* 1, or how many of the resource it has */
};

typedef VEC(struct piece_user) piece_users;
typedef VEC(const struct piece_user *) piece_user_refs;

/* From an array of Pods. Those that have ended, and those that ask for no device, are left out. */
piece_users piece_users_of(json_t *pods);
void piece_users_clear(piece_users *users);

/* Those of one pod of the grant's namespace. `resource` is the offer's resource name, or NULL. The result is
 * empty if the pod is not known, and the caller frees it. */
piece_user_refs piece_users_find(const piece_users *users, const char *pod, const struct grant *grant,
                                 const struct piece *piece, const char *resource);
