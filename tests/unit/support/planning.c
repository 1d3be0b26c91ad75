#include "support/planning.h"

#include "core/card/models.h"
#include "support/test.h"

struct inventory inventory_of(const char *gpus)
{
    struct inventory inventory;
    ERROR(err);

    assert_ok(models_inventory(gpus, &inventory, &err), &err);
    return inventory;
}

static int compare_starts(const void *a, const void *b)
{
    return COMPARE(((const struct slice *)a)->start, ((const struct slice *)b)->start);
}

void add_slice(struct card *card, const char *profile, unsigned start)
{
    const struct profile *found = card_profile_named(card, profile);

    if (!found)
        fail_with(profile, __FILE__, __LINE__);

    struct slice slice = {.id = start + 1, .profile_id = found->id, .start = start};
    VEC_PUSH(&slice.instances, {.index = (unsigned)card->slices.count,
                                .compute_slices = found->compute_slices,
                                .uuid = xasprintf("MIG-%u-%u", card->index, start)});
    VEC_PUSH(&card->slices, slice);
    VEC_SORT(&card->slices, compare_starts);
    card->mig = card->mig_pending = MIG_ON;
}

int try_to_decide(const char *policy, const struct mig_choice *choice, const struct inventory *inventory,
                  struct decisions *out, struct error *err)
{
    CLEANUP(policy_freep) struct policy *parsed = NULL;

    if (policy_parse_key("p.yaml", NULL, policy, strlen(policy), &parsed, err) < 0)
        return -1;
    return policy_decide(parsed, choice, inventory, out, err);
}

struct decisions decide(const char *policy, const struct inventory *inventory)
{
    struct decisions decisions;
    ERROR(err);

    assert_ok(try_to_decide(policy, NULL, inventory, &decisions, &err), &err);
    return decisions;
}
