#include "core/reconcile/groups.h"

bool group_claim_is_ready(const json_t *claim, const char *terms)
{
    return terms && streq(json_string_at(claim, "groupTerms"), terms) && !json_true_at(claim, "marked") &&
           !json_true_at(claim, "leaving");
}

static int seniority(const json_t *claim, const json_t *member)
{
    return 2 * streq(json_string_at(member, "terms"), json_string_at(claim, "groupTerms")) +
           !json_at(member, "unbound.gates");
}

/* Every replica must reach the same answer, so the name breaks a tie. */
static bool comes_before(const json_t *claim, const json_t *a, const json_t *b)
{
    static const char *const keys[] = {"created", "metadata.name"};
    int order = seniority(claim, b) - seniority(claim, a);

    for (size_t i = 0; !order && i < COUNT_OF(keys); i++) {
        const char *of_a = json_string_at(a, keys[i]), *of_b = json_string_at(b, keys[i]);

        order = strcmp(of_a ? of_a : "", of_b ? of_b : "");
    }
    return order < 0;
}

const json_t *group_deciding_member(const json_t *claim, json_t *members)
{
    const json_t *deciding = NULL;

    JSON_FOREACH(member, members)
        if (json_at(member, "terms") && (!deciding || comes_before(claim, member, deciding)))
            deciding = member;
    return deciding;
}

int group_check_terms(const char *group, const char *terms, const json_t *deciding, struct error *err)
{
    if (!deciding || streq(terms, json_string_at(deciding, "terms")))
        return 0;
    error_format(err, 0, "this pod wants group \"%s\" to have %s, but it has %s, and pod %s is a member",
                 group, terms, json_string_at(deciding, "terms"), json_string_at(deciding, "metadata.name"));
    return error_hint(err, "give every member the same " KEY_PREFIX
                           "group-memory and choice of card, or take a new group name");
}
