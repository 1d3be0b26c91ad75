/* Prepare and unprepare: change the ledger, wake the stewards, and answer when they have caught up. Both may
 * be called any number of times, at any time. */
#pragma once

#include "node/daemon.h"

/* Makes the grant, as core/ledger/grant.h does. It is called again for as long as it is refused as busy. */
typedef int make_grant_fn(const struct catalog *catalog, struct grant *out, void *context, struct error *err);
/* Runs once, perhaps before the call returns. After a prepare exactly one of `grant` and `failure` is set,
 * and a failure's code is an `enum refusal`. It must call neither prepare nor unprepare. */
typedef void prepared_fn(const struct grant *grant, const struct error *failure, void *context);

struct preparer *preparer_new(struct node *node);
/* Fails those that are open, and undoes nothing. Takes NULL. */
void preparer_free(struct preparer *preparer);

/* On success every piece is ready and the CDI spec is written. On failure a grant that it made is gone again.
 * `admit` is not called if the ledger has the grant. */
void prepare(struct node *node, const char *uid, make_grant_fn *make_grant, prepared_fn *done, void *context);
/* Succeeds once the grant is out of the ledger and its cards have had a pass, whatever came of that. `done`
 * may be NULL. */
void unprepare(struct node *node, const char *uid, prepared_fn *done, void *context);

/* Takes over `grant`, which pods are using already, into the ledger. */
int ledger_adopt(struct node *node, struct grant *grant, struct error *err);
/* Says that nothing more will be learnt of the node's `lost_grants`. */
void ledger_end_rebuild(struct node *node);

/* For stewards and the review: something that a call waits for may have happened. */
void preparer_advance(struct node *node);
