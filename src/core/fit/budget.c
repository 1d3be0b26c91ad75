#include "core/fit/budget.h"

struct budget budget_of(const struct offers *offers, uint64_t card_mib)
{
    CLEANUP(fit_card_clear) struct fit_card card = fit_card_of(offers);
    struct fit_free memory = fit_free(&card);

    return (struct budget){memory.granted_mib, memory.usable_mib, fit_stranded_mib(&card, card_mib),
                           memory.largest_usable_mib};
}

struct usage offers_held(const struct offers *offers)
{
    CLEANUP(fit_card_clear) struct fit_card card = fit_card_of(offers);

    return card.used;
}

unsigned offers_most_at_once(const struct offers *offers, const char *resource_name,
                             UNUSED const struct usage *held)
{
    CLEANUP(fit_card_clear) struct fit_card card = fit_card_of(offers);

    return fit_count_named(&card, resource_name);
}
