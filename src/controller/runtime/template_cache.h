/* The stock: the needs (core/admission/claim_template.h) that exist in the cluster, and the pods that refer
 * to them.
 *
 * A need is removed in two steps, so that no replica removes one that another is just admitting a pod for.
 * First it is marked as unused, and later it is deleted, provided that it has not changed since. Admission
 * relies only on an unmarked need, and takes the mark off one that has it. */
#pragma once

#include "core/admission/claim_template.h"
#include "kube/informer.h"

struct stock {
    struct kube *kube;
    struct informer *templates, *group_claims; /* with their metadata alone */
    struct informer *pods;                     /* likewise, and with "resourceClaims" until they have ended */
};

/* `changed` runs after every change to any of the three. */
void stock_open(struct stock *stock, struct kube *kube, void (*changed)(void *context), void *context);
void stock_close(struct stock *stock);
bool stock_is_known(const struct stock *stock);

/* A need as it was last seen, or NULL. */
json_t *stock_find(const struct stock *stock, const char *namespace, const char *name);
bool stock_is_marked(const json_t *need);
bool stock_is_leaving(const json_t *object);

/* Calls to the API server. Those on an object that was `seen` fail with HTTP_STATUS_CONFLICT if it has
 * changed. */
void stock_get(const struct stock *stock, const char *namespace, const char *name, kube_reply_fn *done,
               void *context);
void stock_create(const struct stock *stock, const char *namespace, json_t *need, kube_reply_fn *done,
                  void *context);
void stock_mark(const struct stock *stock, const json_t *seen, bool unused, kube_reply_fn *done,
                void *context);
void stock_delete(const struct stock *stock, const json_t *seen, kube_reply_fn *done, void *context);
/* Lists a group's pods as they are now, and not as they were last seen. */
void stock_list_members(const struct stock *stock, const char *namespace, const char *group,
                        kube_reply_fn *done, void *context);
