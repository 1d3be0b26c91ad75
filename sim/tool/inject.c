/* The command `fault`. */
#include "driver/status.h"
#include "tool/tool.h"

#include <fcntl.h>
#include <string.h>

static void add_fault(struct machine *machine, struct arguments *args, enum fault_action action)
{
    struct fault fault = {.action = action, .slot = NONE};
    const char *call = take_word(args, "CALL");
    unsigned nth = 1;

    if (strlen(call) >= sizeof fault.call ||
        (strncmp(call, "nv", 2) != 0 && strncmp(call, "cu", 2) != 0 && *call != '*'))
        fail(EXIT_USAGE, "\"%s\" names no call\n  write it as nvmlInit_v2, nvmlDevice*, cuInit or nvidia-smi",
             call);
    memcpy(fault.call, call, strlen(call) + 1);
    if (action == FAULT_ERROR && !status_parse(take_word(args, "CODE"), &fault.value))
        fail(EXIT_USAGE, "CODE is a number from 1 to 999, or a name such as IN_USE");
    if (action == FAULT_DELAY && !parse_number(take_word(args, "MS"), UINT32_MAX, &fault.value))
        fail(EXIT_USAGE, "MS is a number of milliseconds");

    const char *card = take_value(args, "--card");
    if (card)
        fault.slot = machine_card(machine, card);
    fault.times = take_number(args, "--nth", UINT32_MAX, &nth) || action >= FAULT_KILL_BEFORE;
    if (nth == 0)
        fail(EXIT_USAGE, "--nth counts from 1");
    fault.skip = nth - 1;
    take_number(args, "--times", UINT32_MAX, &fault.times);

    for (int i = 0; i < MAX_FAULTS; i++)
        if (machine->state.faults[i].action == FAULT_UNUSED) {
            machine->state.faults[i] = fault;
            return;
        }
    fail(1, "there are %d faults already\n  remove them with: fault DIR clear", MAX_FAULTS);
}

static struct target take_target(const struct machine *machine, struct arguments *args, int slot)
{
    struct target target = whole_card(slot);
    unsigned id;

    if (take_number(args, "--gi", MAX_GIS - 1, &id)) {
        target.gi = (int)id;
        if (take_number(args, "--ci", MAX_CIS - 1, &id))
            target.ci = (int)id;
    }
    if (!state_has(&machine->state, target))
        fail(1, "the card has no such instance");
    return target;
}

static void raise_xid(struct machine *machine, struct arguments *args)
{
    static const char *const actions[] = {"none", "reset", "reboot", "drain-p2p", "drain-and-reset"};
    int slot = machine_card(machine, take_word(args, "CARD"));
    struct card *card = &machine->state.cards[slot];
    unsigned xid;

    if (!parse_number(take_word(args, "XID"), UINT16_MAX, &xid))
        fail(EXIT_USAGE, "XID is a number");
    state_add_event(&machine->state, take_target(machine, args, slot), nvmlEventTypeXidCriticalError, xid);
    unsigned action = take_choice(args, "--recovery", actions, COUNT_OF(actions), card->recovery_action);
    if (action != card->recovery_action)
        state_add_event(&machine->state, whole_card(slot), nvmlEventTypeGpuRecoveryAction, action);
    card->recovery_action = (uint8_t)action;
}

static void raise_ecc(struct machine *machine, struct arguments *args)
{
    int slot = machine_card(machine, take_word(args, "CARD"));

    state_add_event(&machine->state, take_target(machine, args, slot), nvmlEventTypeDoubleBitEccError, 0);
}

static void lose_card(struct machine *machine, struct arguments *args)
{
    machine->state.cards[machine_card(machine, take_word(args, "CARD"))].lost = true;
}

static void set_registration(struct machine *machine, struct arguments *args)
{
    static const char *const states[] = {"complete", "not-started", "in-progress", "failed"};
    struct card *card = &machine->state.cards[machine_card(machine, take_word(args, "CARD"))];

    if (!model_of(card)->nvswitch)
        fail(1, "%s reports no NVLink fabric", model_of(card)->key);
    card->registration = (uint8_t)choose("STATE", take_word(args, "STATE"), states, COUNT_OF(states));
}

static void start_log(struct machine *machine, struct arguments *args)
{
    take_end(args);
    machine->state.log_calls = true;
    written(store_log_clear(&machine->transaction));
}

static void print_log(struct machine *machine, struct arguments *args)
{
    take_end(args);
    /* A slow reader must not hold up the driver. */
    CLEANUP(close_fd) int fd = store_open_file(O_RDONLY);
    store_end(&machine->transaction);
    written(store_log_print(fd));
}

static void clear(struct machine *machine, struct arguments *args)
{
    take_end(args);
    memset(machine->state.faults, 0, sizeof machine->state.faults);
    machine->state.log_calls = false;
    for (int slot = 0; slot < MAX_CARDS; slot++) {
        machine->state.cards[slot].lost = false;
        machine->state.cards[slot].recovery_action = 0;
        machine->state.cards[slot].registration = REGISTRATION_COMPLETE;
    }
}

void fault_command(struct arguments *args)
{
    static const struct {
        const char *name;
        enum fault_action action;
        void (*run)(struct machine *machine, struct arguments *args);
    } kinds[] = {
        {"error", FAULT_ERROR, NULL},
        {"delay", FAULT_DELAY, NULL},
        {"hang", FAULT_HANG, NULL},
        {"kill-before", FAULT_KILL_BEFORE, NULL},
        {"kill-after", FAULT_KILL_AFTER, NULL},
        {"xid", FAULT_UNUSED, raise_xid},
        {"ecc", FAULT_UNUSED, raise_ecc},
        {"lost", FAULT_UNUSED, lose_card},
        {"nvlink", FAULT_UNUSED, set_registration},
        {"log", FAULT_UNUSED, start_log},
        {"calls", FAULT_UNUSED, print_log},
        {"clear", FAULT_UNUSED, clear},
    };
    const char *names[COUNT_OF(kinds)];
    struct machine machine;

    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        names[i] = kinds[i].name;
    machine_open(&machine, args, true);
    unsigned kind = choose("the fault", take_word(args, "the kind of fault"), names, COUNT_OF(names));
    if (kinds[kind].run)
        kinds[kind].run(&machine, args);
    else
        add_fault(&machine, args, kinds[kind].action);
    take_end(args);
    if (machine.transaction.fd >= 0)
        machine_commit(&machine);
}
