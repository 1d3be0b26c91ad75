/* Decides whose terms hold in a group, and keeps a pod off a group claim that has other terms.
 *
 * A member names its group's claim before that exists, and the scheduler would give it whichever claim has
 * the name. So admission adds a scheduling gate unless it has seen the right claim, and the controller lifts
 * the gate once the claim is there. Pods and claims are in the form of cached_objects.h unless stated
 * otherwise. */
#pragma once

#include "base/json.h"
#include "core/api/names.h"

#define GROUP_GATE KEY_PREFIX "group-claim"
/* Marks a group claim that is about to be deleted. No pod passes the gate while its claim has the mark. */
#define KEY_UNUSED KEY_PREFIX "unused"

/* Whether a member with these terms may be scheduled on `claim`, which may be NULL. */
bool group_claim_is_ready(const json_t *claim, const char *terms);

/* The member whose terms hold, or NULL if no member has any. That is one which agrees with the claim, else
 * one that has passed the gate, else the oldest. `claim` may be NULL. */
const json_t *group_deciding_member(const json_t *claim, json_t *members);
/* Fails, with a message for the pod's author, if `terms` are not those of `deciding`, which may be NULL. */
int group_check_terms(const char *group, const char *terms, const json_t *deciding, struct error *err);
