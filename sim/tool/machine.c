#include "tool/tool.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

void written(int result)
{
    if (result < 0)
        fail(1, "cannot write to the driver root: %s", strerror(errno));
}

void machine_open(struct machine *machine, struct arguments *args, bool writable)
{
    const char *path = take_word(args, "DIR");

    if (store_open(path) < 0)
        fail(1, "%s is not a driver root of this simulator: %s\n  make one with gpucarve-sim create", path,
             strerror(errno));
    store_repair();
    written(machine->root = store_open_root());
    written(store_begin(&machine->transaction, writable, &machine->state));
}

void machine_commit(struct machine *machine)
{
    written(store_commit(&machine->transaction, &machine->state));
}

int machine_card(const struct machine *machine, const char *name)
{
    int slots[MAX_CARDS];
    int slot = card_find(&machine->state, slots, state_enumerate(&machine->state, slots), name);

    if (slot == NONE)
        fail(1, "there is no card \"%s\"\n  give an index, a UUID or a bus id from gpucarve-sim show", name);
    return slot;
}

int add_card(struct state *state, const char *model)
{
    int slots[MAX_CARDS], slot = 0;
    unsigned count = state_enumerate(state, slots), minors = 0;
    struct card card = {.present = true, .rank = (uint8_t)count, .persistence = true};

    while (models[card.model].key && !streq(models[card.model].key, model))
        card.model++;
    if (!models[card.model].key)
        fail(EXIT_USAGE, "unknown model \"%s\"\n  gpucarve-sim models lists them", model);
    if (count == MAX_CARDS)
        fail(EXIT_USAGE, "a machine holds at most %d cards", MAX_CARDS);

    for (unsigned i = 0; i < count; i++) {
        state->cards[slots[i]].rank = (uint8_t)i;
        minors |= 1U << state->cards[slots[i]].minor;
    }
    while (minors >> card.minor & 1)
        card.minor++;
    while (state->cards[slot].present)
        slot++;
    card.epoch = state->cards[slot].epoch + 1;
    card.uuid = uuid_from_seed((uint64_t)state->seed << 32 | state->cards_made++);
    state->cards[slot] = card;
    return slot;
}

static void set_minors(struct state *state, const int *slots, unsigned count, char *list)
{
    bool reversed = streq(list, "reversed");
    unsigned taken = 0;

    for (unsigned i = 0; i < count; i++) {
        unsigned minor = count - 1 - i;
        if (!reversed && (!parse_number(strsep(&list, ","), MAX_CARDS - 1, &minor) || taken >> minor & 1 ||
                          (list && i == count - 1)))
            fail(EXIT_USAGE, "--minors takes \"reversed\", or %u different numbers below %d", count,
                 MAX_CARDS);
        taken |= 1U << minor;
        state->cards[slots[i]].minor = (uint8_t)minor;
    }
}

void take_order(struct arguments *args, struct state *state)
{
    char *minors = take_value(args, "--minors");
    int slots[MAX_CARDS];
    unsigned count = state_enumerate(state, slots), seed;

    if (minors)
        set_minors(state, slots, count, minors);
    if (!take_number(args, "--shuffle", UINT32_MAX, &seed))
        return;
    for (; count > 0; count--) {
        uint64_t pick = mix((uint64_t)seed << 8 | count) % count;
        state->cards[slots[pick]].rank = (uint8_t)(count - 1);
        slots[pick] = slots[count - 1];
    }
}

void set_version(char field[VERSION_SIZE], const char *version)
{
    size_t length = strlen(version);

    if (length >= VERSION_SIZE || strspn(version, "0123456789.") != length || !strchr(version, '.') ||
        *version == '.' || version[length - 1] == '.' || strstr(version, ".."))
        fail(EXIT_USAGE, "\"%s\" is not a driver version, such as 580.65.06", version);
    strncpy(field, version, VERSION_SIZE - 1);
}
