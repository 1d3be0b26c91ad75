/* What the commands that look at a cluster have in common: kubectl's options, a connection, and a census. */
#pragma once

#include "cli/command.h"
#include "core/cluster/snapshot.h"
#include "kube/list_many.h"

enum {
    HTTP_STATUS_FORBIDDEN = 403,
    HTTP_STATUS_NOT_FOUND = 404,
    HTTP_STATUS_CONFLICT = 409,
    HTTP_STATUS_TOO_MANY_REQUESTS = 429,
};

struct session_options {
    const char *kubeconfig, *context;
};

/* Rows for a command's table of options. */
/* clang-format off */
#define SESSION_OPTIONS(options)                                                                             \
    {"kubeconfig", "FILE", "In place of $KUBECONFIG or ~/.kube/config", .text = &(options).kubeconfig},      \
    {"context", "NAME", "In place of the kubeconfig's current one", .text = &(options).context}
#define OUTPUT_OPTION(variable)                                                                              \
    {"output", "FORMAT", "text or json", .text = &(variable), .letter = 'o',                                 \
     .choices = (const char *const[]){"text", "json", NULL}}
/* clang-format on */

struct session {
    struct event_base *loop;
    struct kube *kube;
};

/* The caller closes `out`, also on failure. */
int session_open(const struct session_options *options, struct session *out, struct error *err);
void session_close(struct session *session);

/* The lists that a census is made from, in the order of its members. */
enum roll {
    ROLL_RESOURCE_SLICES,
    ROLL_CLAIMS,
    ROLL_NODES,
    ROLL_WAITING_PODS,
    ROLL_COUNT,
};

struct rolls {
    struct gathering of[ROLL_COUNT];
    strings paths;
};

/* For one node, or with NULL for all. A caller that needs less may set a path to NULL. */
struct rolls rolls_make(const char *node);
void rolls_clear(struct rolls *rolls);
/* Fails if that list did, with a mend where there is one. */
int rolls_check(const struct rolls *rolls, enum roll roll, struct error *err);
/* Hands over the items that have been gathered. */
struct fleet rolls_to_fleet(struct rolls *rolls);

/* Runs the loop, which must have no other work, until the lists have come. */
static inline void rolls_gather(struct rolls *rolls, const struct session *session)
{
    kube_gather(session->kube, rolls->of, ROLL_COUNT);
}

/* $NODE_NAME, else the host's name as the kubelet spells it. */
char *own_node_name(void);
/* Fails with a clear message if the cluster has no such node. */
int session_get_node(const struct session *session, const char *name, json_t **out, struct error *err);
