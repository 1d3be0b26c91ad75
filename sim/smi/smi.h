/* nvidia-smi: the options that tools and admins use to look at cards and partition them. */
#pragma once

#include "driver/arguments.h"
#include "driver/store.h"

struct smi {
    struct arguments args;
    struct state state;
    struct transaction transaction;
    unsigned count; /* of the cards that -i chose, else of all */
    int slots[MAX_CARDS];
    unsigned indexes[MAX_CARDS]; /* by slot */
    int exit_status;
};

/* Insists that the command line is used up, and starts the transaction in which the state may be changed. */
void smi_begin_change(struct smi *smi);
/* Prints what failed and why, and sets the exit status. False if `status` is a success. */
bool smi_failed(struct smi *smi, nvmlReturn_t status, const char *what);

void smi_list(struct smi *smi);
void smi_query(struct smi *smi, char *fields);
void smi_mig(struct smi *smi);
