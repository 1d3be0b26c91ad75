#include "node/control/uninstall.h"

#include "base/format.h"
#include "core/card/uninstall.h"
#include "node/cards/card_reconciler.h"
#include "node/cards/config_rollout.h"

const char *uninstall_request(const struct node_object *object)
{
    return node_object_annotation(object, UNINSTALL_ANNOTATION);
}

void uninstall_decide(struct node_state *node, bool requested, const struct node_fabric *fabric,
                      const json_t *allows_reset)
{
    VEC_FOREACH(each, &node->cards) {
        struct card_state *state = *each;
        const json_t *allowed = json_object_get(allows_reset, state->record.card.uuid);
        bool restoring = requested && !node_fabric_manages(fabric, state),
             begins = restoring && !state->restoring,
             allow_reset = allowed ? json_is_true(allowed) : state->record.config.allow_reset;

        state->restoring = restoring;
        if (restoring)
            rollout_set_wanted(state, &(struct card_config){.excluded = true, .allow_reset = allow_reset},
                               NULL);
        if (begins && !state->gone) {
            /* The first pass must not reset the card under a rule that has changed. */
            state->record.config.allow_reset = allow_reset;
            card_reconcile(state);
        }
    }
}

static bool is_finished(const struct card_state *state)
{
    const struct card_reconciler *reconciler = state->reconciler;

    if (!state->record.config.excluded || card_has_grants(state) || reconciler->busy || reconciler->again)
        return false;
    return state->gone || !state->failed_passes || card_is_stuck(state);
}

static const char *why_not_restored(const struct card_state *state)
{
    const struct card_record *record = &state->record;

    if (state->reconciler->failure.message)
        return state->reconciler->failure.message;
    if (card_reset_status(state) == RESET_REFUSED)
        return "the driver has refused to change its MIG mode";
    return card_needs_reset_for_mig(&record->card) && !record->config.allow_reset
               ? "changing its MIG mode takes a reset, and its rule does not have \"allowReset: true\""
               : "the driver has not applied the change";
}

static void describe_card(const struct card_state *state, struct uninstall_state *out)
{
    const struct card_record *record = &state->record;
    CLEANUP(strings_clear) strings changes = record_changes(record);
    CLEANUP_FREE char *list = format_list(&changes, changes.count);
    size_t foreign = 0;

    VEC_FOREACH(slice, &record->card.slices) {
        struct place place = place_of_slice(slice);

        foreign += !record_owns(record, &place);
    }
    /* Those slices need MIG mode, whoever switched it on. */
    if (foreign)
        strings_add(&out->kept, "gpu-%u keeps MIG mode and %zu slice%s that others made", record->card.number,
                    foreign, PLURAL(foreign));
    if (changes.count && (!foreign || record->cuts.count || record->daemons.count))
        strings_add(&out->failed, "gpu-%u still has %s: %s", record->card.number, list,
                    why_not_restored(state));
}

/* Once MIG mode is back on as it was found, it is no longer gpucarve's to switch off. */
static void forget_restored_mode(struct card_state *state)
{
    struct card_record *record = &state->record;

    if (record->found_mig && record->card.mig == MIG_ON) {
        record->found_mig = record->made_mig = false;
        card_save(state);
    }
}

char *uninstall_report(struct node_state *node, const struct node_fabric *fabric, const char *request)
{
    CLEANUP(uninstall_state_clear)
    struct uninstall_state report = {.request = xstrdup(request),
                                     .done = !node->grants.list.count &&
                                             !grant_table_is_incomplete(&node->grants)};

    VEC_FOREACH(each, &node->cards) {
        struct card_state *state = *each;

        if (node_fabric_manages(fabric, state)) {
            if (!state->gone)
                strings_add(&report.failed, "gpu-%u is still attached from the fabric",
                            state->record.card.number);
        } else if (!is_finished(state)) {
            report.done = false;
        } else if (!state->gone) {
            forget_restored_mode(state);
            describe_card(state, &report);
        }
    }

    json_auto_t *json = fields_to_json(uninstall_state_fields, &report);

    return json_print(json);
}
