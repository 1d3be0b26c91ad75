#include "node/state/card_state.h"

#include "node/state/store.h"

#define STUCK_PASSES 4

void card_state_free(struct card_state *state)
{
    if (state->rollout.fallback)
        card_config_clear(state->rollout.fallback);
    free(state->rollout.fallback);
    card_config_clear(&state->rollout.wanted);
    strings_clear(&state->rollout.notes);
    free(state->rollout.layout);
    offers_clear(&state->offers);
    free(state->offers_inputs);
    fields_clear(card_record_fields, &state->record);
    strings_clear(&state->sharing_state.answering);
    free(state);
}

int card_state_save(const struct card_state *state, struct error *err)
{
    return store_write(state->node->env->store, STORE_CARDS, state->record.card.uuid, card_record_fields,
                       &state->record, err);
}

struct card_state *node_find_card(const struct node_state *node, const char *uuid)
{
    VEC_FOREACH(state, &node->cards)
        if (streq((*state)->record.card.uuid, uuid))
            return *state;
    return NULL;
}

struct catalog node_catalog(const struct node_state *node)
{
    struct catalog catalog = {.driver_version = node->history.driver_version,
                              .cuda_version = node->history.cuda_version,
                              .lacks_hook = !node->hook.ready};

    VEC_FOREACH(each, &node->cards) {
        const struct card_state *state = *each;

        if (!state->record.config.excluded)
            VEC_PUSH(&catalog.listings, {&state->record.card, &state->record.config, &state->offers});
    }
    return catalog;
}

void catalog_clear(struct catalog *catalog)
{
    VEC_FREE(&catalog->listings);
}

struct card_history *card_state_history(const struct card_state *state)
{
    return history_of(&state->node->history, &state->record.card);
}

enum reset card_reset_status(const struct card_state *state)
{
    if (state->mode_blocked_until)
        return RESET_REFUSED;
    return state->mode_failures >= MODE_ATTEMPTS ? RESET_DOUBTED : card_state_history(state)->reset;
}

bool card_is_stuck(const struct card_state *state)
{
    return state->failed_passes >= STUCK_PASSES;
}

bool card_has_grants(const struct card_state *state)
{
    VEC_FOREACH(grant, &state->node->grants.list)
        if (grant_uses_card(*grant, state->record.card.uuid))
            return true;
    return false;
}

bool card_waits_for_nvlink(const struct card_state *state)
{
    return state->record.card.nvlink == NVLINK_WAITING && !state->node->env->options->ignore_nvlink_state;
}

bool card_config_is_changing(const struct card_state *state)
{
    return state->rollout.decided && !card_config_equal(&state->record.config, &state->rollout.wanted);
}
