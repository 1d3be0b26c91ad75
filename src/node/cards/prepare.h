/* Prepare and unprepare. Each changes the ledger, starts the reconcilers of the cards involved, and answers
 * when they have caught up. Both are idempotent, and may be called at any time. */
#pragma once

#include "base/histogram.h"
#include "node/state/card_state.h"

struct preparer;

/* Makes the grant, as core/ledger/grant.h does. It is called again for as long as it fails with REFUSAL_BUSY.
 */
typedef int make_grant_fn(const struct catalog *catalog, struct grant *out, void *context, struct error *err);
/* Runs once, perhaps before the call returns. After a prepare exactly one of `grant` and `failure` is set,
 * and a failure's code is an `enum refusal`. It must call neither prepare nor unprepare. */
typedef void prepared_fn(const struct grant *grant, const struct error *failure, void *context);

struct preparer *preparer_new(struct node_state *node);
/* Fails the calls that are open, and undoes nothing. Takes NULL. */
void preparer_free(struct preparer *preparer);

/* On success every piece is ready and the CDI spec is written. On failure, a grant that this call made is
 * removed again. `make_grant` is not called if the ledger has the grant. */
void prepare(struct preparer *preparer, const char *uid, make_grant_fn *make_grant, prepared_fn *done,
             void *context);
/* Succeeds once the grant is out of the ledger and its cards have had a pass, even one that failed. `done`
 * may be NULL. */
void unprepare(struct preparer *preparer, const char *uid, prepared_fn *done, void *context);
/* Checks the open calls, since something that they wait for may have happened. `context` is the preparer. */
void preparer_advance(void *context);

struct call_stats {
    struct histogram duration;
    uint64_t failures;
};

struct prepare_stats {
    struct call_stats prepares, unprepares;
};

const struct prepare_stats *preparer_stats(const struct preparer *preparer);
/* Counts a prepare that the kubelet API refused by itself. */
void preparer_count_failure(struct preparer *preparer, int64_t began_us);
