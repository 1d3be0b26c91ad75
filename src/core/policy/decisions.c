#include "core/policy/decisions.h"

void card_configs_clear(card_configs *list)
{
    VEC_CLEAR(list, card_config_clear);
}

void decisions_clear(struct decisions *decisions)
{
    card_configs_clear(&decisions->card_configs);
    strings_clear(&decisions->reasons);
    strings_clear(&decisions->share_sources);
    VEC_FREE(&decisions->by_mig_config);
    VEC_FREE(&decisions->asks_on_demand);
    strings_clear(&decisions->warnings);
}
