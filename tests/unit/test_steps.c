#include "core/ledger/steps.h"
#include "support/planning.h"
#include "support/test.h"

#define PROFILE_3G 9

static const struct piece whole = {0};
static const struct piece half = {.place = {true, PROFILE_3G, 4}};
static const struct piece share = {.sharing = SHARING_MPS};

static void record_clear(struct card_record *record)
{
    fields_clear(card_record_fields, record);
}

static struct card_record record_of(const char *model, enum layout layout)
{
    CLEANUP(inventory_clear) struct inventory inventory = inventory_of(model);

    return (struct card_record){.card = TAKE(inventory.cards.items[0]), .config.layout = layout};
}

static void check_due(struct step_inputs inputs, const struct piece *piece, const char *expected)
{
    CLEANUP(text_clear) struct text texts = {0};

    inputs.sharing_state = &(struct sharing_state){0};
    inputs.pieces.items = &piece;
    inputs.pieces.count = piece != NULL;

    CLEANUP(steps_clear) steps due = steps_due(&inputs);

    VEC_FOREACH(step, &due)
        text_join(&texts, "; ", "%.*s", (int)(step->device ? strcspn(step->text, " ") : 99), step->text);
    assert_string_equal(texts.data ? texts.data : "", expected);
}

#define CHECK(card_record, piece, expected)                                                                  \
    check_due((struct step_inputs){.record = (card_record)}, piece, expected)

TEST(mig_mode_goes_on_for_a_slice_and_off_for_the_whole_card)
{
    CLEANUP(record_clear) struct card_record record = record_of("h100-80gb", LAYOUT_ON_DEMAND);

    CHECK(&record, NULL, "");
    CHECK(&record, &half, "switch MIG mode on");
    record.card.mig = MIG_ON;
    CHECK(&record, &half, "create 3g.40gb at 4");
    CHECK(&record, NULL, "");
    CHECK(&record, &whole, "switch MIG mode off");
}

TEST(an_ampere_card_keeps_its_mode_unless_a_reset_is_allowed_and_works)
{
    CLEANUP(record_clear) struct card_record record = record_of("a100-80gb", LAYOUT_ON_DEMAND);

    record.card.mig = MIG_ON;
    CHECK(&record, &whole, "");
    record.config.allow_reset = true;
    CHECK(&record, &whole, "switch MIG mode off");
    check_due((struct step_inputs){.record = &record, .reset = RESET_REFUSED}, &whole, "");
}

TEST(an_uninstall_restores_the_modes_that_a_card_was_found_in)
{
    CLEANUP(record_clear) struct card_record record = record_of("a100-80gb", LAYOUT_WHOLE);
    struct step_inputs restoring = {.record = &record, .restoring = true};

    record.config.excluded = true;
    step_record_intent(&(struct step){.action.kind = ACTION_COMPUTE_DEFAULT}, &record);
    check_due(restoring, NULL, "make the compute mode exclusive");
    step_record_intent(&(struct step){.action.kind = ACTION_COMPUTE_EXCLUSIVE}, &record);
    record.card.exclusive = true;
    record_prune(&record);
    check_due(restoring, NULL, "");
    assert_true(record_is_restored(&record));

    step_record_intent(&(struct step){.action.kind = ACTION_MIG_OFF}, &record);
    check_due(restoring, NULL, "");
    assert_false(record_is_restored(&record));
    record.config.allow_reset = true;
    check_due(restoring, NULL, "switch MIG mode on");
    CHECK(&record, NULL, "");
}

TEST(only_our_own_slices_are_destroyed_unless_a_layout_is_fixed)
{
    CLEANUP(record_clear) struct card_record record = record_of("h100-80gb", LAYOUT_ON_DEMAND);

    add_slice(&record.card, "4g.40gb", 0);
    add_slice(&record.card, "3g.40gb", 4);
    VEC_PUSH(&record.cuts, half.place);
    CHECK(&record, &half, "");
    CHECK(&record, NULL, "destroy 3g.40gb at 4");
    check_due((struct step_inputs){.record = &record, .ledger_incomplete = true}, NULL, "");
    record.config.layout = LAYOUT_FIXED;
    CHECK(&record, &half, "destroy 4g.40gb at 0");
}

TEST(a_slice_without_its_compute_instance_is_finished)
{
    CLEANUP(record_clear) struct card_record record = record_of("h100-80gb", LAYOUT_ON_DEMAND);

    record.card.mig = MIG_ON;
    VEC_PUSH(&record.card.slices, {.profile_id = PROFILE_3G, .start = 4});
    CHECK(&record, &half, "create 3g.40gb at 4");
}

TEST(the_compute_mode_is_exclusive_before_the_mps_daemon_starts_and_until_it_has_stopped)
{
    CLEANUP(record_clear) struct card_record record = record_of("l4", LAYOUT_WHOLE);

    CHECK(&record, &share, "make the compute mode exclusive");
    record.card.exclusive = record.made_exclusive = true;
    CHECK(&record, &share, "start");
    strings_add_once(&record.daemons, record.card.uuid);
    CHECK(&record, NULL, "stop");
    strings_clear(&record.daemons);
    CHECK(&record, NULL, "restore the compute mode");
    record.made_exclusive = false;
    CHECK(&record, NULL, "");
}

TEST(a_card_that_is_no_longer_cut_gets_back_the_mode_that_it_had)
{
    CLEANUP(record_clear) struct card_record record = record_of("h100-80gb", LAYOUT_WHOLE);

    record.card.mig = MIG_ON;
    CHECK(&record, NULL, "");
    record.made_mig = true;
    CHECK(&record, NULL, "switch MIG mode off");
    record.config.excluded = true;
    CHECK(&record, NULL, "switch MIG mode off");
}

TEST(a_name_never_moves_to_another_card)
{
    struct history history = {0};
    char first[] = "GPU-a", second[] = "GPU-b";

    assert_int_equal(history_of(&history, &(struct card){.uuid = first, .minor = 3})->number, 3);
    assert_int_equal(history_of(&history, &(struct card){.uuid = second, .minor = 3})->number, 4);
    assert_int_equal(history_of(&history, &(struct card){.uuid = first, .minor = 0})->number, 3);
    fields_clear(history_fields, &history);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(mig_mode_goes_on_for_a_slice_and_off_for_the_whole_card),
        cmocka_unit_test(an_ampere_card_keeps_its_mode_unless_a_reset_is_allowed_and_works),
        cmocka_unit_test(an_uninstall_restores_the_modes_that_a_card_was_found_in),
        cmocka_unit_test(only_our_own_slices_are_destroyed_unless_a_layout_is_fixed),
        cmocka_unit_test(a_slice_without_its_compute_instance_is_finished),
        cmocka_unit_test(the_compute_mode_is_exclusive_before_the_mps_daemon_starts_and_until_it_has_stopped),
        cmocka_unit_test(a_card_that_is_no_longer_cut_gets_back_the_mode_that_it_had),
        cmocka_unit_test(a_name_never_moves_to_another_card),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
