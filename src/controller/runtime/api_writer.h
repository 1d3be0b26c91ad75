/* Writes for a reconciler, which works from watches that lag and so decides on each write several times. */
#pragma once

#include "kube/client.h"

struct writer;

/* `wake` is set to fire when a write has failed and may be made again. */
struct writer *writer_new(struct kube *kube, struct timer *wake);
/* For when the `kube` is about to be freed. Takes NULL. */
void writer_free(struct writer *writer);

/* Takes over `body`. `seen` is the object as the watch has it, or NULL; the body should hold the write to
 * that version. Nothing is sent while an equal write is open or too recent. Returns whether it was sent. */
bool writer_send(struct writer *writer, enum kube_verb verb, const char *path, const json_t *seen,
                 json_t *body);
/* The HTTP status of the last write that failed for another reason than a lost race, once; else 0. */
int writer_take_refusal(struct writer *writer);

/* The body of a DELETE that holds only for that version. */
json_t *deletion_of(const json_t *seen);
/* Now, as the API spells times: with microseconds, or without. */
char *api_time(bool micro);
