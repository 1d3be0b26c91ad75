/* The rules for MIG instances. Functions that change the state are called within a writable transaction of
 * the store. */
#pragma once

#include "driver/state.h"

enum {
    MAX_MIG_DEVICES = 8
};

/* NOT_SUPPORTED if the card does not tell its profiles just now. */
nvmlReturn_t mig_profiles_visible(const struct state *state, int slot);
const struct profile *mig_profile_by_id(const struct card *card, unsigned id);
/* How many more GPU instances of the profile would fit. */
unsigned mig_gi_room(const struct card *card, const struct profile *profile);
/* A `start` of NONE leaves the choice to the driver. */
nvmlReturn_t mig_create_gi(struct state *state, int slot, const struct profile *profile, int start, int *id);
nvmlReturn_t mig_destroy_gi(struct state *state, struct target target);

struct ci_profile {
    unsigned slices, multiprocessors, max_instances;
};

/* A compute instance profile's id equals its enum. False if the GPU instance has no such profile. */
bool mig_ci_profile(const struct card *card, int gi, unsigned id, struct ci_profile *out);
/* The id of the profile that takes all of the GPU instance. */
unsigned mig_full_ci_profile(const struct card *card, int gi);
unsigned mig_ci_room(const struct card *card, int gi, unsigned profile_id);
nvmlReturn_t mig_create_ci(struct state *state, struct target gi, unsigned profile_id, int start, int *id);
nvmlReturn_t mig_destroy_ci(struct state *state, struct target target);

/* The profile of a compute instance that exists. */
struct ci_profile mig_device_profile(const struct state *state, struct target target);
/* Such as "3g.40gb", or "1c.3g.40gb" for a part of one. */
#define MIG_NAME(state, target) mig_name(state, target, (char[32]){0})
char *mig_name(const struct state *state, struct target target, char name[32]);
/* A card's compute instances, by GPU instance id and then their own. Returns how many. */
unsigned mig_devices(const struct state *state, int slot, struct target out[MAX_MIG_DEVICES]);
