/* Finds the workloads among any Kubernetes objects, and the pods that they stand for. */
#pragma once

#include "base/json.h"

/* It points into the objects. */
struct workload {
    const char *kind, *namespace; /* the namespace is NULL if the object names none */
    char *name;
    json_t *object;
    json_t *template; /* what has `spec.containers`: a Pod is its own */
};

typedef VEC(struct workload) workloads;

bool object_is(const json_t *object, const char *kind);

/* One for each pod template, at any depth, of each object that has not ended. An object is left out if its
 * owner is among them, and else the first of that owner's stands for the owner. */
workloads workloads_find(json_t *objects);
void workloads_clear(workloads *list);

/* A new array of the Pods. With `expand`, a workload none of whose pods is among the objects adds as many as
 * it wants at once. */
json_t *workloads_pods(json_t *objects, const workloads *list, bool expand);
