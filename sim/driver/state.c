#include "driver/state.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

unsigned state_enumerate(const struct state *state, int slots[MAX_CARDS])
{
    unsigned count = 0;

    for (int slot = 0; slot < MAX_CARDS; slot++) {
        if (!state->cards[slot].present)
            continue;
        unsigned at = count++;
        for (; at > 0 && state->cards[slots[at - 1]].rank > state->cards[slot].rank; at--)
            slots[at] = slots[at - 1];
        slots[at] = slot;
    }
    return count;
}

bool state_has(const struct state *state, struct target target)
{
    if (target.slot < 0 || target.slot >= MAX_CARDS || target.gi >= MAX_GIS || target.ci >= MAX_CIS)
        return false;
    const struct card *card = &state->cards[target.slot];
    if (!card->present || target.gi < 0)
        return card->present;
    const struct gpu_instance *gi = &card->gis[target.gi];
    return gi->exists && (target.ci < 0 || gi->cis[target.ci].exists);
}

unsigned state_branch(const struct state *state)
{
    return (unsigned)strtoul(state->module_version, NULL, 10);
}

int state_cuda_version(const struct state *state)
{
    static const struct {
        unsigned branch;
        int cuda;
    } releases[] = {{615, 13040}, {595, 13020}, {590, 13010}, {580, 13000}, {575, 12090},
                    {570, 12080}, {560, 12060}, {550, 12040}, {535, 12020}, {525, 12000},
                    {515, 11070}, {470, 11040}, {460, 11020}};

    for (size_t i = 0; i < COUNT_OF(releases); i++)
        if (state_branch(state) >= releases[i].branch)
            return releases[i].cuda;
    return 11000;
}

void state_add_event(struct state *state, struct target target, unsigned type, unsigned data)
{
    state->events[state->event_count++ % MAX_EVENTS] =
        (struct event){type, data, (int8_t)target.slot, (int8_t)target.gi, (int8_t)target.ci};
}

struct uuid uuid_from_seed(uint64_t seed)
{
    uint64_t halves[] = {mix(seed), mix(mix(seed))};
    struct uuid uuid;

    memcpy(&uuid, halves, sizeof uuid);
    return uuid;
}

/* The driver hashes the chip, the GPU instance's id and the engine: a slice made again has its old UUID. */
struct uuid target_uuid(const struct state *state, struct target target)
{
    const struct card *card = &state->cards[target.slot];
    uint64_t chip[2];

    if (target.gi == NONE)
        return card->uuid;
    const struct compute_instance *ci = &card->gis[target.gi].cis[target.ci];
    memcpy(chip, &card->uuid, sizeof chip);
    return uuid_from_seed(mix(mix(chip[0]) + chip[1]) +
                          (uint64_t)(target.gi << 16 | ci->start << 8 | ci->salt));
}

char *target_uuid_text(const struct state *state, struct target target, char text[UUID_SIZE])
{
    struct uuid uuid = target_uuid(state, target);
    char *end = stpcpy(text, target.gi == NONE ? "GPU" : "MIG");

    for (unsigned i = 0; i < sizeof uuid.bytes; i++)
        end += sprintf(end, i % 2 == 0 && i != 2 && i <= 10 ? "-%02x" : "%02x", uuid.bytes[i]);
    return text;
}

unsigned target_reserved_mib(const struct state *state, struct target target)
{
    return target.gi == NONE ? model_of(&state->cards[target.slot])->reserved_mib : 0;
}

unsigned target_memory_mib(const struct state *state, struct target target)
{
    const struct card *card = &state->cards[target.slot];

    return target.gi == NONE ? model_of(card)->memory_mib : profile_of(card, target.gi)->memory_mib;
}

/* Two cards share a PCIe root and four a NUMA node. Each group of eight has a domain of its own. */
struct pci_address card_address(const struct state *state, int slot)
{
    unsigned n = (unsigned)slot % 8, root_bus = 0x18 + n / 2 * 0x30;

    return (struct pci_address){
        .domain = (unsigned)slot / 8 + (model_of(&state->cards[slot])->shares_memory ? 0xf : 0),
        .bus = root_bus + 2 + n % 2,
        .root_bus = root_bus,
        .numa_node = state->cards[slot].numa_chosen ? state->cards[slot].numa_node : n / 4,
    };
}

bool card_has_bus_id(const struct state *state, int slot, const char *text)
{
    struct pci_address address = card_address(state, slot);

    return strcasecmp(text, BUS_ID(address)) == 0 || strcasecmp(text, KERNEL_BUS_ID(address)) == 0;
}

int card_find(const struct state *state, const int *slots, unsigned count, const char *name)
{
    unsigned index;

    if (parse_number(name, MAX_CARDS, &index))
        return index < count ? slots[index] : NONE;
    for (unsigned i = 0; i < count; i++)
        if (streq(name, UUID_TEXT(state, whole_card(slots[i]))) || card_has_bus_id(state, slots[i], name))
            return slots[i];
    return NONE;
}
