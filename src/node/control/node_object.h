/* This node's own Node object: the labels and annotations that steer the daemon, and those that it writes. */
#pragma once

#include "node/daemon.h"

struct node_object *node_object_new(struct node *node);
/* Takes NULL. */
void node_object_free(struct node_object *object);

/* Each gives NULL if there is none, or the Node has not been seen yet. */
const char *node_object_uid(const struct node_object *object);
const char *node_object_label(const struct node_object *object, const char *key);
const char *node_object_annotation(const struct node_object *object, const char *key);

struct node_report {
    const json_t *labels;    /* NULL leaves them as they are */
    const char *drain_state; /* NULL removes it */
    const char *fabric;      /* likewise */
    const char *mig_state;   /* of the layout that the label names; NULL removes it */
    bool started;
};

/* Writes whatever differs. */
void node_object_report(struct node_object *object, const struct node_report *report);
