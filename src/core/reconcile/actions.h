/* What a controller loop has decided to do: writes to the API server, and events on pods. */
#pragma once

#include "core/reconcile/cached_objects.h"

enum write_verb {
    WRITE_CREATE,
    WRITE_REPLACE,
    WRITE_PATCH, /* a JSON merge patch */
    WRITE_PATCH_STATUS,
    WRITE_MERGE,            /* a strategic merge patch, which adds to lists */
    WRITE_MERGE_CONDITIONS, /* the same, of the status */
    WRITE_DELETE,
    WRITE_EVICT, /* through the Eviction API, so disruption budgets hold */
};

enum eviction_reason {
    EVICTED_NOT,
    EVICTED_FOR_PREEMPTION,
    EVICTED_FOR_MOVE,
    EVICTED_FOR_FAULT,
    EVICTED_COUNT,
};

struct api_write {
    enum write_verb verb;
    enum api_kind kind;
    /* The object to create, or the cached one to change. A change fails if that is not the latest version.
     * One that is cached with no version, as a bound pod is, must still have the same "uid". */
    json_t *object;
    json_t *body;         /* the replacement or the patch; NULL for the other verbs */
    char *log;            /* a line to log when the write is sent, or NULL */
    json_t *waiting_pods; /* cached pods that get the event ClaimNotCreated if the write fails, or NULL */
    enum eviction_reason evicts; /* for the metrics */
};

struct pod_event {
    const json_t *pod; /* cached, with its "uid" */
    const char *reason;
    char *message;
    bool normal; /* else it is a warning */
};

struct actions {
    VEC(struct api_write) writes;
    VEC(struct pod_event) events;
    strings log_warnings;
    json_t *subjects; /* keeps the pods of the events that actions_warn and actions_tell add */
};

/* Takes a reference to `object`, and takes over `body`. The result is valid until the next write is added. */
struct api_write *actions_write(struct actions *actions, enum write_verb verb, enum api_kind kind,
                                json_t *object, json_t *body);
/* A patch that sets one of the "labels" or "annotations", or removes it if `value` is NULL. */
void actions_set_metadata(struct actions *actions, enum api_kind kind, json_t *object, const char *map,
                          const char *key, const char *value);
/* Each raises an event on the pod: a warning, or a normal one. */
void actions_warn(struct actions *actions, const json_t *pod, const char *reason, const char *format, ...)
    PRINTF(4, 5);
void actions_tell(struct actions *actions, const json_t *pod, const char *reason, const char *format, ...)
    PRINTF(4, 5);
void actions_clear(struct actions *actions);

/* Equal for two attempts at the same write. */
char *api_write_key(const struct api_write *write);
/* `failed` is a set of such keys. */
bool write_has_failed(const json_t *failed, enum write_verb verb, enum api_kind kind, json_t *object);
