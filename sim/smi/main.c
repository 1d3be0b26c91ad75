#include "smi/smi.h"

#include "driver/access.h"
#include "driver/card.h"
#include "driver/fault.h"
#include "driver/own_version.h"
#include "driver/status.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    EXIT_NO_LIBRARY = 12
};

bool smi_failed(struct smi *smi, nvmlReturn_t status, const char *what)
{
    if (status == NVML_SUCCESS)
        return false;
    printf("%s: %s\n", what, status_text(status));
    smi->exit_status = status < 255 ? (int)status : 255;
    return true;
}

static void require(struct smi *smi, nvmlReturn_t status, const char *what)
{
    if (smi_failed(smi, status, what))
        exit(smi->exit_status);
}

void smi_begin_change(struct smi *smi)
{
    take_end(&smi->args);
    if (store_begin(&smi->transaction, true, &smi->state) < 0)
        fail(NVML_ERROR_NO_PERMISSION, "Insufficient Permissions: the simulator's state is read-only here\n"
                                       "  run gpucarve-sim serve on the host, and mount its socket");
}

static void initialise(struct smi *smi)
{
    TURN(transaction);

    if (store_find() < 0 || store_begin(&transaction, false, &smi->state) < 0)
        require(smi, NVML_ERROR_DRIVER_NOT_LOADED, "Failed to initialize NVML");
    if (store_in_container() && !dlopen("libnvidia-ml.so.1", RTLD_LAZY))
        fail(EXIT_NO_LIBRARY, "NVIDIA-SMI couldn't find libnvidia-ml.so library in your system.");
    require(smi, access_driver(&smi->state), "Failed to initialize NVML");
    access_open_control(); /* until it exits */
    smi->count = access_enumerate(&smi->state, smi->slots);
    for (unsigned i = 0; i < smi->count; i++)
        smi->indexes[smi->slots[i]] = i;
}

static void select_cards(struct smi *smi, char *list)
{
    int chosen[MAX_CARDS];
    unsigned count = 0;

    for (const char *name; count < MAX_CARDS && (name = strsep(&list, ","));)
        if ((chosen[count++] = card_find(&smi->state, smi->slots, smi->count, name)) == NONE)
            fail(NVML_ERROR_NOT_FOUND, "No devices were found");
    memcpy(smi->slots, chosen, count * sizeof *chosen);
    smi->count = count;
}

static void skip_lost_cards(struct smi *smi)
{
    unsigned kept = 0;

    for (unsigned i = 0; i < smi->count; i++)
        if (smi->state.cards[smi->slots[i]].lost)
            smi_failed(
                smi, NVML_ERROR_GPU_IS_LOST,
                FORMAT("Unable to determine the device handle for GPU%u", smi->indexes[smi->slots[i]]));
        else
            smi->slots[kept++] = smi->slots[i];
    smi->count = kept;
}

static void set_mig_mode(struct smi *smi, int slot, const char *bus_id, unsigned on)
{
    const char *verb = on ? "enable" : "disable";
    nvmlReturn_t activation, status = card_set_mig_mode(&smi->state, slot, on, &activation);

    if (smi_failed(smi, status, FORMAT("Unable to %s MIG Mode for GPU %s", verb, bus_id)))
        return;
    if (activation == NVML_SUCCESS) {
        printf("%s MIG Mode for GPU %s\n", on ? "Enabled" : "Disabled", bus_id);
        return;
    }
    printf("Warning: MIG mode is in pending %s state for GPU %s:%s\n", verb, bus_id, status_text(activation));
    /* Where only a reboot is missing, the real one exits with 0. */
    if (activation == NVML_ERROR_IN_USE)
        smi->exit_status = 255;
}

static void set_compute_mode(struct smi *smi, int slot, const char *bus_id, unsigned mode)
{
    if (!smi_failed(smi, card_set_compute_mode(&smi->state, slot, mode),
                    FORMAT("Unable to set the compute mode for GPU %s", bus_id)))
        printf("Set compute mode to %s for GPU %s.\n", compute_mode_names[mode], bus_id);
}

static void set_timeslice(struct smi *smi, int slot, const char *bus_id, unsigned interval)
{
    if (!smi_failed(smi, card_set_timeslice(&smi->state, slot, interval),
                    FORMAT("Failed to set timeslice policy for GPU %s", bus_id)))
        printf("Set timeslice policy to %s for GPU %s\n", timeslice_names[interval], bus_id);
}

static void reset(struct smi *smi, int slot, const char *bus_id, unsigned unused)
{
    (void)unused;
    if (!smi_failed(smi, card_reset(&smi->state, slot), FORMAT("Unable to reset GPU %s", bus_id)))
        printf("GPU %s was successfully reset.\n", bus_id);
}

static void change_each(struct smi *smi, void (*change)(struct smi *, int, const char *, unsigned),
                        unsigned value)
{
    smi_begin_change(smi);
    for (unsigned i = 0; i < smi->count; i++)
        change(smi, smi->slots[i], BUS_ID(card_address(&smi->state, smi->slots[i])), value);
    if (smi->exit_status == 0)
        puts("All done.");
}

/* A setting is given by its name or its number. */
static unsigned setting(const char *option, const char *word, const char *const *names, unsigned count)
{
    unsigned value;

    return parse_number(word, count - 1, &value) ? value : choose(option, word, names, count);
}

static void compute_policy(struct smi *smi)
{
    const char *word = take_value(&smi->args, "--set-timeslice");

    if (word) {
        change_each(smi, set_timeslice,
                    setting("--set-timeslice", word, timeslice_names, COUNT_OF(timeslice_names)));
        return;
    }
    if (!take_flag(&smi->args, "-l|--list"))
        fail(EXIT_USAGE, "compute-policy needs -l or --set-timeslice");
    take_end(&smi->args);
    puts("GPU  Timeslice");
    for (unsigned i = 0; i < smi->count; i++)
        printf("%3u  %s\n", smi->indexes[smi->slots[i]],
               timeslice_names[smi->state.cards[smi->slots[i]].timeslice]);
}

static void run(struct smi *smi)
{
    static const char *const switches[] = {"DISABLED", "ENABLED"};
    struct arguments *args = &smi->args;
    char *value;

    if (args->count > 0 && *args->words[0] != '-') {
        static const char *const names[] = {"mig", "compute-policy"};
        static void (*const commands[])(struct smi *) = {smi_mig, compute_policy};
        commands[choose("the command", take_word(args, "the command"), names, COUNT_OF(names))](smi);
    } else if ((value = take_value(args, "-mig|--multi-instance-gpu"))) {
        change_each(smi, set_mig_mode, setting("-mig", value, switches, COUNT_OF(switches)));
    } else if ((value = take_value(args, "-c|--compute-mode"))) {
        change_each(smi, set_compute_mode,
                    setting("-c", value, compute_mode_names, COUNT_OF(compute_mode_names)));
    } else if (take_flag(args, "-r|--gpu-reset")) {
        change_each(smi, reset, 0);
    } else if ((value = take_value(args, "--query-gpu"))) {
        smi_query(smi, value);
    } else {
        if (!take_flag(args, "-L|--list-gpus") && args->count == 0)
            printf("NVIDIA-SMI %s (simulated)   Driver Version: %s   CUDA Version: %d.%d\n", own_version(),
                   smi->state.module_version, state_cuda_version(&smi->state) / 1000,
                   state_cuda_version(&smi->state) % 1000 / 10);
        smi_list(smi);
    }
}

int main(int argc, char **argv)
{
    static struct smi smi;
    static char output[1 << 16];

    /* Nothing is printed during a transaction, when a slow reader would hold up the driver. */
    setvbuf(stdout, output, _IOFBF, sizeof output);
    smi = (struct smi){.args = {argc - 1, argv + 1}, .transaction = NO_TURN};
    initialise(&smi);
    char *ids = take_value(&smi.args, "-i|--id");
    if (ids)
        select_cards(&smi, ids);
    if (smi.count == 0)
        fail(NVML_ERROR_NOT_FOUND, "No devices were found");

    struct fault_outcome outcome =
        fault_enter("nvidia-smi", smi.count == 1 ? smi.slots[0] : NONE, &smi.state);
    require(&smi, outcome.error, "Failed to initialize NVML");
    skip_lost_cards(&smi);
    run(&smi);
    if (smi.transaction.writable && store_commit(&smi.transaction, &smi.state) < 0)
        fail(255, "cannot save the simulator's state: %m");
    store_end(&smi.transaction);
    fault_leave(&outcome);
    return smi.exit_status;
}
