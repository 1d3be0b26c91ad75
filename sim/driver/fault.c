#include "driver/fault.h"

#include "driver/store.h"

#include <errno.h>
#include <fnmatch.h>
#include <signal.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* A pattern without a version, such as nvmlInit, covers every version. */
static bool matches(const struct fault *fault, const char *call, int slot)
{
    return fault->action != FAULT_UNUSED && (fault->slot == NONE || fault->slot == slot) &&
           (fnmatch(fault->call, call, 0) == 0 || fnmatch(FORMAT("%s_v[0-9]", fault->call), call, 0) == 0);
}

static bool needs_counting(const struct fault *fault)
{
    return fault->skip || fault->times;
}

static bool needs_writing(const struct state *state, const char *call, int slot)
{
    for (int i = 0; i < MAX_FAULTS; i++)
        if (matches(&state->faults[i], call, slot) && needs_counting(&state->faults[i]))
            return true;
    return state->log_calls;
}

/* Counts one matching call. A hang that has triggered stays in the table, and its removal releases the
 * callers. */
static bool strikes(struct fault *fault)
{
    if (fault->skip) {
        fault->skip--;
        return false;
    }
    if (fault->times && --fault->times == 0) {
        if (fault->action == FAULT_HANG)
            fault->skip = UINT32_MAX;
        else
            fault->action = FAULT_UNUSED;
    }
    return true;
}

/* Copies the faults that strike this call. A process that cannot write meets only those with no count. */
static void draw(struct state *state, const char *call, int slot, struct fault struck[MAX_FAULTS])
{
    TURN(transaction);
    bool writable = needs_writing(state, call, slot) && store_begin(&transaction, true, state) == 0;

    for (int i = 0; i < MAX_FAULTS; i++) {
        struct fault *fault = &state->faults[i];
        struck[i] = *fault;
        if (!matches(fault, call, slot) || (needs_counting(fault) && !writable) || !strikes(fault))
            struck[i].action = FAULT_UNUSED;
    }
    if (writable && state->log_calls)
        store_log_add(
            &transaction,
            FORMAT("%s %s %d\n", call, slot == NONE ? "-" : UUID_TEXT(state, whole_card(slot)), getpid()));
    if (writable)
        store_commit(&transaction, state);
}

static void delay(unsigned ms, struct state *state)
{
    struct timespec left = {ms / 1000, ms % 1000 * 1000000L};

    while (nanosleep(&left, &left) < 0 && errno == EINTR)
        continue;
    store_read(state);
}

static void hang(int position, struct state *state)
{
    for (;;) {
        unsigned generation = store_read(state);
        if (state->faults[position].action != FAULT_HANG)
            return;
        store_wait(generation, UINT32_MAX);
    }
}

/* The first process of a namespace cannot kill itself. */
static void die(void)
{
    kill(getpid(), SIGKILL);
    _exit(128 + SIGKILL);
}

struct fault_outcome fault_enter(const char *call, int slot, struct state *state)
{
    struct fault struck[MAX_FAULTS];
    struct fault_outcome outcome = {0};

    store_read(state);
    draw(state, call, slot, struck);
    for (int i = 0; i < MAX_FAULTS; i++)
        switch (struck[i].action) {
        case FAULT_UNUSED:
            break;
        case FAULT_ERROR:
            outcome.error = struck[i].value;
            break;
        case FAULT_DELAY:
            delay(struck[i].value, state);
            break;
        case FAULT_HANG:
            hang(i, state);
            break;
        case FAULT_KILL_BEFORE:
            die();
            break;
        case FAULT_KILL_AFTER:
            outcome.kill_after = true;
            break;
        }
    return outcome;
}

void fault_leave(const struct fault_outcome *outcome)
{
    if (outcome->kill_after)
        die();
}
