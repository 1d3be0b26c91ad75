/* The commands `create` and `models`. */
#include "driver/cgroup.h"
#include "driver/tree.h"
#include "tool/install.h"
#include "tool/kernel.h"
#include "tool/tool.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

/* In the order of their bits. */
static const char *const quirk_names[] = {
    "no-profiles-while-off", "idle-handle-blocks",   "reset-not-supported",  "fresh-mig-uuids",
    "no-capability-nodes",   "wrong-instance-count", "mps-short-option-only"};

static void add_cards(struct state *state, char *list, bool mig)
{
    for (char *item; (item = strsep(&list, ","));) {
        const char *model = strsep(&item, ":");
        unsigned count = 1;
        if (item && !parse_number(item, MAX_CARDS, &count))
            fail(EXIT_USAGE, "\"%s\" is not a number of %s cards, up to %d", item, model, MAX_CARDS);
        while (count-- > 0) {
            struct card *card = &state->cards[add_card(state, model)];
            card->mig = card->mig_pending = mig && model_of(card)->profiles;
        }
    }
}

static void take_wiring(struct arguments *args, struct state *state)
{
    static const char *const names[] = {"none", "pairs", "switch"};
    bool any_links = false;

    state->wiring = (uint8_t)take_choice(args, "--nvlink", names, COUNT_OF(names), WIRING_OF_MODEL);
    for (unsigned slot = 0; slot < state->cards_made; slot++)
        any_links |= model_of(&state->cards[slot])->nvlinks > 0;
    if (!any_links && (state->wiring == WIRING_PAIRS || state->wiring == WIRING_SWITCH))
        fail(EXIT_USAGE, "none of these cards has NVLink\n  use a model such as h100-80gb or rtx-3090");
}

static void take_numa_nodes(struct arguments *args, struct state *state)
{
    char *list = take_value(args, "--numa");

    for (unsigned slot = 0, node; list; slot++) {
        if (slot >= state->cards_made || !parse_number(strsep(&list, ","), UINT8_MAX, &node) ||
            (!list && slot + 1 < state->cards_made))
            fail(EXIT_USAGE, "--numa takes a number up to %d for each of the %u cards", UINT8_MAX,
                 state->cards_made);
        state->cards[slot].numa_chosen = true;
        state->cards[slot].numa_node = (uint8_t)node;
    }
}

/* Later commands remove dev/ and more, so the directory must be the simulator's alone. */
static int open_empty_directory(const char *path)
{
    DIR *directory = NULL;

    if (tree_make_parents(AT_FDCWD, path) < 0 || (mkdir(path, 0755) < 0 && errno != EEXIST) ||
        !(directory = opendir(path)))
        fail(1, "cannot make %s: %s", path, strerror(errno));
    for (const struct dirent *entry; (entry = readdir(directory));)
        if (!streq(entry->d_name, ".") && !streq(entry->d_name, ".."))
            fail(1, "%s is not empty\n  remove it, or name a new directory", path);
    closedir(directory);
    return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

void create_command(struct arguments *args)
{
    static const char *const off_on[] = {"off", "on"}, *const machines[] = {"none", "passthrough", "vgpu"};
    static const char *const accountings[] = {"flat", "dmem", "off"};
    struct state state = {.loaded = true};
    const char *path = take_word(args, "DIR");
    const char *version = take_value(args, "--driver-version"), *product = take_value(args, "--machine");
    char *gpus = take_value(args, "--gpus");
    bool mig = take_choice(args, "--mig", off_on, COUNT_OF(off_on), false);

    set_version(state.files_version, version ? version : "580.65.06");
    set_version(state.module_version, state.files_version);
    state.layout = (uint8_t)take_choice(args, "--layout", layout_names, COUNT_OF(layout_names), 0);
    state.virtualization = (uint8_t)take_choice(args, "--vm", machines, COUNT_OF(machines), 0);
    state.accounting =
        (uint8_t)take_choice(args, "--memory-accounting", accountings, COUNT_OF(accountings), 0);
    state.uvm_on_demand = take_flag(args, "--no-uvm");
    state.gpudirect = take_flag(args, "--gpudirect");
    take_number(args, "--seed", UINT32_MAX, &state.seed);
    for (const char *quirk; (quirk = take_value(args, "--quirk"));)
        state.quirks |= 1U << choose("--quirk", quirk, quirk_names, COUNT_OF(quirk_names));
    if (!gpus)
        fail(EXIT_USAGE, "--gpus is missing\n  for example: --gpus h100-80gb:8");
    if (!streq(gpus, "none"))
        add_cards(&state, gpus, mig);
    take_wiring(args, &state);
    take_numa_nodes(args, &state);
    take_order(args, &state);
    take_end(args);

    CLEANUP(close_fd) int root = open_empty_directory(path);
    written(store_create(root, &state));
    written(
        tree_print(root, "sys/class/dmi/id/product_name", "%s\n", product ? product : "Simulated Server"));
    if (state.layout == LAYOUT_WSL) {
        install_wsl(root, &state);
        return;
    }
    written(cgroup_publish(root));
    kernel_publish(root, &state);
    install_driver(root, &state);
}

void models_command(struct arguments *args)
{
    take_end(args);
    printf("%-23s %-45s %7s %-4s %s\n", "MODEL", "NAME", "MIB", "MIG", "ESTIMATED");
    for (const struct model *model = models; model->key; model++)
        printf("%-23s %-45s %7u %-4s %s\n", model->key, model->name, model->memory_mib,
               model->profiles ? "yes" : "no", model->estimated ? model->estimated : "-");
}
