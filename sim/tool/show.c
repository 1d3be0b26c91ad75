/* The command `show`: what the hardware really holds, for people and for tests. It needs no NVML, so it
 * meets no fault and blocks no reset. */
#include "driver/card.h"
#include "driver/cgroup.h"
#include "driver/lease.h"
#include "driver/mig.h"
#include "tool/tool.h"

#include <stdio.h>

static const char *const lease_kinds[] = {"nvml", "cuda", "mps-server", "mps-client"};

static const char *boolean(bool value)
{
    return value ? "true" : "false";
}

static void clients_json(const struct state *state, struct target target)
{
    struct leases leases;

    lease_list(state, target, &leases);
    printf("\"clients\": [");
    for (unsigned i = 0; i < leases.count; i++) {
        const struct lease *lease = &leases.items[i];
        printf("%s{\"pid\": %u, \"kind\": \"%s\"", i ? ", " : "", process_visible_pid(lease->holder),
               lease_kinds[lease->kind]);
        if (lease->kind != LEASE_NVML)
            printf(", \"device\": \"%s\", \"memory_mib\": %u", UUID_TEXT(state, lease->target),
                   (unsigned)(lease->amount / MIB));
        if (lease->kind == LEASE_MPS_CLIENT)
            printf(", \"memory_limit_mib\": %s, \"compute_percent\": %u",
                   lease->memory_limit_mib ? FORMAT("%u", lease->memory_limit_mib) : "null",
                   lease->compute_percent);
        printf("}");
    }
    printf("]");
}

static void daemons_json(const struct state *state)
{
    struct leases leases;

    lease_list_daemons(&leases);
    printf("\"mps_daemons\": [");
    for (unsigned i = 0; i < leases.count; i++) {
        const struct lease *lease = &leases.items[i];
        printf("%s{\"pid\": %u, \"device\": %s}", i ? ", " : "", process_visible_pid(lease->holder),
               state_has(state, lease->target) ? FORMAT("\"%s\"", UUID_TEXT(state, lease->target)) : "null");
    }
    printf("]");
}

static void slice_json(const struct state *state, struct target gi)
{
    const struct card *card = &state->cards[gi.slot];
    const struct profile *profile = profile_of(card, gi.gi);
    const char *separator = "";
    char first[UUID_SIZE + 2] = "null";

    printf("\n    {\"gi\": %d, \"profile\": \"%s\", \"start\": %u, \"size\": %u, \"memory_mib\": %u, "
           "\"compute_instances\": [",
           gi.gi, profile->name, card->gis[gi.gi].start, profile->size, profile->memory_mib);
    for (struct target ci = {gi.slot, gi.gi, 0}; ci.ci < MAX_CIS; ci.ci++) {
        if (!state_has(state, ci))
            continue;
        if (!*separator)
            format_into(first, sizeof first, "\"%s\"", UUID_TEXT(state, ci));
        printf("%s{\"ci\": %d, \"profile\": \"%s\", \"uuid\": \"%s\", \"multiprocessors\": %u}", separator,
               ci.ci, MIG_NAME(state, ci), UUID_TEXT(state, ci),
               mig_device_profile(state, ci).multiprocessors);
        separator = ", ";
    }
    printf("], \"uuid\": %s, ", first);
    clients_json(state, gi);
    printf("}");
}

static void card_json(const struct state *state, int slot, unsigned index)
{
    const struct card *card = &state->cards[slot];
    const struct model *model = model_of(card);
    struct pci_address address = card_address(state, slot);
    const char *separator = "";

    printf("\n  {\"index\": %u, \"minor\": %u, \"uuid\": \"%s\", \"bus_id\": \"%s\", \"numa_node\": %u, ",
           index, card->minor, UUID_TEXT(state, whole_card(slot)), BUS_ID(address), address.numa_node);
    printf("\"model\": \"%s\", \"name\": \"%s\", \"memory_mib\": %u, \"lost\": %s, ", model->key, model->name,
           model->memory_mib, boolean(card->lost));
    printf("\"mig\": %s, \"mig_pending\": %s, \"compute_mode\": \"%s\", \"timeslice\": \"%s\", ",
           boolean(card->mig), boolean(card->mig_pending), compute_mode_names[card->compute_mode],
           timeslice_names[card->timeslice]);
    printf("\"recovery_action\": %u, ", card->recovery_action);
    printf("\"cgroup_reserved_mib\": %u, ", (unsigned)(cgroup_reserved(state, slot) / MIB));
    clients_json(state, whole_card(slot));
    printf(", \"slices\": [");
    for (int gi = 0; gi < MAX_GIS; gi++)
        if (card->gis[gi].exists) {
            fputs(separator, stdout);
            slice_json(state, (struct target){slot, gi, NONE});
            separator = ",";
        }
    printf("]}");
}

static void show_json(const struct state *state, const int *slots, unsigned count)
{
    printf("{\"driver_version\": \"%s\", \"files_version\": \"%s\", \"loaded\": %s, ", state->module_version,
           state->files_version, boolean(state->loaded));
    clients_json(state, whole_card(NONE));
    printf(", ");
    daemons_json(state);
    printf(", \"cards\": [");
    for (unsigned i = 0; i < count; i++) {
        fputs(i ? "," : "", stdout);
        card_json(state, slots[i], i);
    }
    printf("]}\n");
}

static void card_text(const struct state *state, int slot, unsigned index)
{
    const struct card *card = &state->cards[slot];
    struct leases leases;

    lease_list(state, whole_card(slot), &leases);
    printf("%-5u %-5u %-23s %-4s %-7u", index, card->minor, model_of(card)->key,
           card->lost  ? "lost"
           : card->mig ? "on"
                       : "off",
           leases.count);
    for (unsigned start = 0; start < model_of(card)->units; start++)
        for (int gi = 0; gi < MAX_GIS; gi++)
            if (card->gis[gi].exists && card->gis[gi].start == start)
                printf(" %s@%u", profile_of(card, gi)->name, start);
    printf("\n");
}

void show_command(struct arguments *args)
{
    static const char *const formats[] = {"text", "json"};
    struct machine machine;
    int slots[MAX_CARDS];

    machine_open(&machine, args, false);
    store_end(&machine.transaction);
    bool json = take_choice(args, "-o", formats, COUNT_OF(formats), 0);
    take_end(args);

    unsigned count = state_enumerate(&machine.state, slots);
    if (json) {
        show_json(&machine.state, slots, count);
        return;
    }
    printf("%-5s %-5s %-23s %-4s %-7s %s\n", "INDEX", "MINOR", "MODEL", "MIG", "CLIENTS", "SLICES");
    for (unsigned i = 0; i < count; i++)
        card_text(&machine.state, slots[i], i);
}
