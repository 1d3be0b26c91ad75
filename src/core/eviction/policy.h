/* Which evictions the admin allows. docs/evictions.md describes them. */
#pragma once

#include "base/json.h"
#include "core/api/names.h"

enum defragment {
    DEFRAGMENT_ANNOTATED,
    DEFRAGMENT_ALL,
    DEFRAGMENT_OFF,
};

/* By enum defragment, and NULL-terminated. */
extern const char *const defragment_words[];
/* DEFRAGMENT_ANNOTATED for any other text, and for NULL. */
enum defragment defragment_of_word(const char *word);

struct eviction_policy {
    bool preemption;
    enum defragment defragment;
    unsigned moves_per_minute;
    bool on_fault;
    int64_t timeout_ms; /* for each step of making room, beyond a pod's grace period */
};

/* The annotation of the controller's Lease from which commands learn the leader's policy. */
#define KEY_EVICTION_POLICY KEY_PREFIX "eviction-policy"

char *eviction_policy_print(const struct eviction_policy *policy);
/* Returns false if the Lease, which may be NULL, has no such annotation. */
bool eviction_policy_of_lease(const json_t *lease, struct eviction_policy *out);
