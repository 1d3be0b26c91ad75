/* Watches this node's Node object for the labels and annotations that steer the daemon, and writes those that
 * it reports. */
#pragma once

#include "node/state/env.h"

struct node_object *node_object_new(const struct node_env *env);
/* Takes NULL. */
void node_object_free(struct node_object *object);

/* Each gives NULL if there is none, or the Node has not been seen yet. */
const char *node_object_uid(const struct node_object *object);
const char *node_object_label(const struct node_object *object, const char *key);
const char *node_object_annotation(const struct node_object *object, const char *key);

struct node_report {
    const json_t *labels;        /* NULL leaves them as they are */
    const char *drain_state;     /* NULL removes it */
    const char *fabric;          /* likewise */
    const char *uninstall_state; /* likewise */
    const char *mig_state;       /* of the layout that the label names; NULL removes it */
    bool started;                /* the offers are published, so the start-up taint can go */
    bool reserved;               /* the planner's reservation is in force, so its taint stays */
};

/* Patches the Node where it differs from the report. */
void node_object_report(struct node_object *object, const struct node_report *report);
