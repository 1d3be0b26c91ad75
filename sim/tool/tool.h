/* The commands of gpucarve-sim, and what they share. Any failure prints a message and exits. */
#pragma once

#include "driver/arguments.h"
#include "driver/store.h"

/* A driver root, held for one transaction of its store. */
struct machine {
    int root;
    struct transaction transaction;
    struct state state;
};

/* Takes DIR from the command line. */
void machine_open(struct machine *machine, struct arguments *args, bool writable);
void machine_commit(struct machine *machine);
/* The slot of the card that an index, a UUID or a bus id names. */
int machine_card(const struct machine *machine, const char *name);
/* Exits unless `result`, of writing to the driver root, is a success. */
void written(int result);

/* Puts a card of that model in a free slot, with a free minor, last in the enumeration. Returns the slot. */
int add_card(struct state *state, const char *model);
/* Applies --minors and --shuffle. */
void take_order(struct arguments *args, struct state *state);
void set_version(char field[VERSION_SIZE], const char *version);

/* Each gets the words after its name. */
void create_command(struct arguments *args);
void models_command(struct arguments *args);
void show_command(struct arguments *args);
void upgrade_command(struct arguments *args);
void reboot_command(struct arguments *args);
void unload_command(struct arguments *args);
void load_command(struct arguments *args);
void attach_command(struct arguments *args);
void detach_command(struct arguments *args);
void fault_command(struct arguments *args);
void serve_command(struct arguments *args);
