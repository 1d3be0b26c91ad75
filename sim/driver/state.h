/* All that the simulated hardware and kernel module remember. It is plain data, copied whole in and out of
 * the store. Who is using the hardware is not here: see lease.h. */
#pragma once

#include "driver/model.h"

enum {
    MAX_CARDS = 32,
    MAX_GIS = 15,
    MAX_CIS = 8,
    MAX_FAULTS = 32,
    MAX_EVENTS = 64,
    MAX_LIMITS = 256,
    VERSION_SIZE = 32,
    UUID_SIZE = 41,
    NONE = -1, /* for the slot of a card, or the id of an instance */
};

/* Switches for behaviour on which public sources disagree, or which only some machines show. */
enum quirk {
    QUIRK_NO_PROFILES_WHILE_OFF = 1 << 0,
    QUIRK_IDLE_HANDLE_BLOCKS = 1 << 1,
    QUIRK_RESET_NOT_SUPPORTED = 1 << 2,
    QUIRK_FRESH_MIG_UUIDS = 1 << 3,
    QUIRK_NO_CAPABILITY_NODES = 1 << 4,
    QUIRK_WRONG_INSTANCE_COUNT = 1 << 5,
    QUIRK_MPS_SHORT_OPTION_ONLY = 1 << 6,
};

struct uuid {
    uint8_t bytes[16];
};

struct compute_instance {
    bool exists;
    uint8_t profile_id, start;
    uint8_t salt; /* of its UUID */
};

struct gpu_instance {
    bool exists;
    uint8_t profile; /* a position among the model's profiles */
    uint8_t start;
    struct compute_instance cis[MAX_CIS]; /* by id */
};

/* How far Fabric Manager has come with a card. */
enum registration {
    REGISTRATION_COMPLETE,
    REGISTRATION_NOT_STARTED,
    REGISTRATION_IN_PROGRESS,
    REGISTRATION_FAILED, /* the card works, without peer access */
};

/* What the cards' NVLinks are plugged into. */
enum wiring {
    WIRING_NONE,
    WIRING_PAIRS,
    WIRING_SWITCH,
    WIRING_OF_MODEL,
};

struct card {
    bool present, lost;
    uint8_t model, minor;
    uint8_t epoch; /* changes whenever the card forgets its clients */
    uint8_t rank;  /* cards are enumerated by rising rank */
    struct uuid uuid;
    bool mig, mig_pending, persistence;
    uint8_t compute_mode, timeslice, recovery_action;
    uint8_t creations, registration;
    bool numa_chosen; /* else its slot gives its NUMA node */
    uint8_t numa_node;
    struct gpu_instance gis[MAX_GIS]; /* by id */
};

enum fault_action {
    FAULT_UNUSED,
    FAULT_ERROR,
    FAULT_DELAY,
    FAULT_HANG,
    FAULT_KILL_BEFORE,
    FAULT_KILL_AFTER,
};

struct fault {
    enum fault_action action;
    char call[64];  /* a glob */
    int slot;       /* or NONE, for any card */
    unsigned value; /* an error code, or milliseconds */
    unsigned skip;  /* matching calls that still pass unharmed */
    unsigned times; /* 0 is always */
};

struct event {
    uint32_t type, data;
    int8_t slot, gi, ci;
};

/* How the driver counts a cgroup's memory: its registry key RmMemacctMode. */
enum accounting {
    ACCOUNTING_FLAT,
    ACCOUNTING_DMEM,
    ACCOUNTING_OFF,
};

/* See cgroup.h. It has no padding, since states are compared byte by byte. */
struct cgroup_limit {
    uint64_t inode_key, name_key; /* 0 in an unused entry */
    uint64_t soft, hard;
    int32_t slot;
    uint32_t epoch; /* of the card */
};

struct state {
    char module_version[VERSION_SIZE], files_version[VERSION_SIZE];
    bool loaded, log_calls;
    bool uvm_on_demand; /* nothing loads nvidia-uvm at boot */
    bool gpudirect;     /* the modules of GDRCopy, GPUDirect Storage and InfiniBand are there */
    uint8_t layout, virtualization, wiring, accounting;
    unsigned quirks, seed;
    unsigned cards_made, boots;
    struct card cards[MAX_CARDS]; /* by slot, which gives the bus id and never changes */
    struct fault faults[MAX_FAULTS];
    unsigned event_count;
    struct event events[MAX_EVENTS]; /* a ring */
    unsigned limits_made;
    struct cgroup_limit limits[MAX_LIMITS];
};

/* A whole card, a GPU instance of it, or a compute instance of that. */
struct target {
    int slot, gi, ci;
};

static inline struct target whole_card(int slot)
{
    return (struct target){slot, NONE, NONE};
}

static inline const struct model *model_of(const struct card *card)
{
    return &models[card->model];
}

static inline const struct profile *profile_of(const struct card *card, int gi)
{
    return &model_of(card)->profiles[card->gis[gi].profile];
}

/* The slots of the cards that are present, in the order of enumeration. Returns how many. */
unsigned state_enumerate(const struct state *state, int slots[MAX_CARDS]);
bool state_has(const struct state *state, struct target target);
/* The first number of the loaded module's version. */
unsigned state_branch(const struct state *state);
/* As CUDA numbers it: 13000 is 13.0. */
int state_cuda_version(const struct state *state);
void state_add_event(struct state *state, struct target target, unsigned type, unsigned data);

struct uuid uuid_from_seed(uint64_t seed);
/* `target` is a card or a compute instance. */
struct uuid target_uuid(const struct state *state, struct target target);
#define UUID_TEXT(state, target) target_uuid_text(state, target, (char[UUID_SIZE]){0})
char *target_uuid_text(const struct state *state, struct target target, char text[UUID_SIZE]);
unsigned target_memory_mib(const struct state *state, struct target target);
/* The part of that which no program can have. A slice's figure leaves it out already. */
unsigned target_reserved_mib(const struct state *state, struct target target);

struct pci_address {
    unsigned domain, bus, root_bus, numa_node;
};

struct pci_address card_address(const struct state *state, int slot);
/* NVML's spelling has eight digits of domain and upper case, the kernel's four and lower case. */
#define BUS_ID(address) FORMAT("%08X:%02X:00.0", (address).domain, (address).bus)
#define KERNEL_BUS_ID(address) FORMAT("%04x:%02x:00.0", (address).domain, (address).bus)
/* Whether `text` is the card's bus id in either spelling. */
bool card_has_bus_id(const struct state *state, int slot, const char *text);
/* The slot of the card among `slots` that an index, a UUID or a bus id names, or NONE. */
int card_find(const struct state *state, const int *slots, unsigned count, const char *name);
