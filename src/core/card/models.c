#include "core/card/models.h"

#define NVIDIA_VENDOR 0x10de
#define PCI_CLASS_VGA 0x0300
#define PCI_CLASS_3D 0x0302

/* A `struct profile`, with a constant for its name. Tables are in NVML's order, which orders like offers. */
struct known_profile {
    const char *name; /* NULL ends the table */
    unsigned id, compute_slices, max_instances;
    uint64_t memory_mib;
    unsigned engines[ENGINE_COUNT];
    unsigned size;
    uint32_t starts;
};

/* clang-format off */
static const struct known_profile a100_40gb[] = {
    {"1g.5gb",         19, 1, 7,   4864, { 14,  1, 0, 0, 0, 0},  1, 0x07f},
    {"2g.10gb",        14, 2, 3,   9984, { 28,  2, 1, 0, 0, 0},  2, 0x015},
    {"3g.20gb",         9, 3, 2,  20096, { 42,  3, 2, 0, 0, 0},  4, 0x011},
    {"4g.20gb",         5, 4, 1,  20096, { 56,  4, 2, 0, 0, 0},  4, 0x001},
    {"7g.40gb",         0, 7, 1,  40448, { 98,  7, 5, 0, 1, 1},  8, 0x001},
    {"1g.5gb+me",      20, 1, 1,   4864, { 14,  1, 1, 0, 1, 1},  1, 0x07f},
    {"1g.10gb",        15, 1, 4,   9984, { 14,  1, 1, 0, 0, 0},  2, 0x055},
    {0},
};

static const struct known_profile a100_80gb[] = {
    {"1g.10gb",        19, 1, 7,   9728, { 14,  1, 0, 0, 0, 0},  1, 0x07f},
    {"2g.20gb",        14, 2, 3,  19968, { 28,  2, 1, 0, 0, 0},  2, 0x015},
    {"3g.40gb",         9, 3, 2,  40192, { 42,  3, 2, 0, 0, 0},  4, 0x011},
    {"4g.40gb",         5, 4, 1,  40192, { 56,  4, 2, 0, 0, 0},  4, 0x001},
    {"7g.80gb",         0, 7, 1,  80896, { 98,  7, 5, 0, 1, 1},  8, 0x001},
    {"1g.10gb+me",     20, 1, 1,   9728, { 14,  1, 1, 0, 1, 1},  1, 0x07f},
    {"1g.20gb",        15, 1, 4,  19968, { 14,  1, 1, 0, 0, 0},  2, 0x055},
    {0},
};

static const struct known_profile a30[] = {
    {"1g.6gb",         14, 1, 4,   5952, { 14,  1, 1, 0, 0, 0},  1, 0x00f},
    {"2g.12gb",         5, 2, 2,  11968, { 28,  2, 2, 0, 0, 0},  2, 0x005},
    {"4g.24gb",         0, 4, 1,  24000, { 56,  4, 4, 0, 1, 1},  4, 0x001},
    {"1g.6gb+me",      21, 1, 1,   5952, { 14,  1, 1, 0, 1, 1},  1, 0x00f},
    {"2g.12gb+me",      6, 2, 1,  11968, { 28,  2, 2, 0, 1, 1},  2, 0x005},
    {0},
};

static const struct known_profile h100_80gb[] = {
    {"1g.10gb",        19, 1, 7,   9984, { 16,  1, 1, 0, 1, 0},  1, 0x07f},
    {"2g.20gb",        14, 2, 3,  20096, { 32,  2, 2, 0, 2, 0},  2, 0x015},
    {"3g.40gb",         9, 3, 2,  40448, { 60,  3, 3, 0, 3, 0},  4, 0x011},
    {"4g.40gb",         5, 4, 1,  40448, { 64,  4, 4, 0, 4, 0},  4, 0x001},
    {"7g.80gb",         0, 7, 1,  81152, {132,  8, 7, 0, 7, 1},  8, 0x001},
    {"1g.10gb+me",     20, 1, 1,   9984, { 16,  1, 1, 0, 1, 1},  1, 0x07f},
    {"1g.20gb",        15, 1, 4,  20096, { 26,  1, 1, 0, 1, 0},  2, 0x055},
    {0},
};

static const struct known_profile h100_nvl[] = {
    {"1g.12gb",        19, 1, 7,  11008, { 16,  1, 1, 0, 1, 0},  1, 0x07f},
    {"2g.24gb",        14, 2, 3,  22144, { 32,  2, 2, 0, 2, 0},  2, 0x015},
    {"3g.47gb",         9, 3, 2,  47488, { 60,  3, 3, 0, 3, 0},  4, 0x011},
    {"4g.47gb",         5, 4, 1,  47488, { 64,  4, 4, 0, 4, 0},  4, 0x001},
    {"7g.94gb",         0, 7, 1,  95360, {132,  8, 7, 0, 7, 1},  8, 0x001},
    {"1g.12gb+me",     20, 1, 1,  11008, { 16,  1, 1, 0, 1, 1},  1, 0x07f},
    {"1g.24gb",        15, 1, 4,  22144, { 26,  1, 1, 0, 1, 0},  2, 0x055},
    {0},
};

static const struct known_profile h200[] = {
    {"1g.18gb",        19, 1, 7,  16384, { 16,  1, 1, 0, 1, 0},  1, 0x07f},
    {"2g.35gb",        14, 2, 3,  33024, { 32,  2, 2, 0, 2, 0},  2, 0x015},
    {"3g.71gb",         9, 3, 2,  71168, { 60,  3, 3, 0, 3, 0},  4, 0x011},
    {"4g.71gb",         5, 4, 1,  71168, { 64,  4, 4, 0, 4, 0},  4, 0x001},
    {"7g.141gb",        0, 7, 1, 143104, {132,  8, 7, 0, 7, 1},  8, 0x001},
    {"1g.18gb+me",     20, 1, 1,  16384, { 16,  1, 1, 0, 1, 1},  1, 0x07f},
    {"1g.35gb",        15, 1, 4,  33024, { 26,  1, 1, 0, 1, 0},  2, 0x055},
    {0},
};

/* From 3g up, memory, multiprocessors and media engines are estimates. */
static const struct known_profile b200[] = {
    {"1g.23gb",        19, 1, 7,  20992, { 18,  2, 1, 0, 1, 0},  1, 0x07f},
    {"2g.45gb",        14, 2, 3,  45312, { 36,  4, 2, 0, 2, 0},  2, 0x015},
    {"3g.90gb",         9, 3, 2,  91648, { 72,  6, 3, 0, 3, 0},  4, 0x011},
    {"4g.90gb",         5, 4, 1,  91648, { 72,  8, 4, 0, 4, 0},  4, 0x001},
    {"7g.180gb",        0, 7, 1, 182784, {148, 16, 7, 0, 7, 1},  8, 0x001},
    {"1g.23gb+me",     20, 1, 1,  20992, { 18,  2, 1, 0, 1, 1},  1, 0x07f},
    {"1g.45gb",        15, 1, 4,  45312, { 30,  2, 1, 0, 1, 0},  2, 0x055},
    {0},
};

/* For the next five, only the names of the profiles are published. The rest is estimated from like models. */
static const struct known_profile gh200[] = {
    {"1g.12gb",        19, 1, 7,  11264, { 16,  1, 1, 0, 1, 0},  1, 0x07f},
    {"2g.24gb",        14, 2, 3,  23552, { 32,  2, 2, 0, 2, 0},  2, 0x015},
    {"3g.48gb",         9, 3, 2,  47616, { 60,  3, 3, 0, 3, 0},  4, 0x011},
    {"4g.48gb",         5, 4, 1,  47616, { 64,  4, 4, 0, 4, 0},  4, 0x001},
    {"7g.96gb",         0, 7, 1,  95232, {132,  8, 7, 0, 7, 1},  8, 0x001},
    {"1g.12gb+me",     20, 1, 1,  11264, { 16,  1, 1, 0, 1, 1},  1, 0x07f},
    {"1g.24gb",        15, 1, 4,  23552, { 26,  1, 1, 0, 1, 0},  2, 0x055},
    {0},
};

static const struct known_profile gh200_144gb[] = {
    {"1g.18gb",        19, 1, 7,  16384, { 16,  1, 1, 0, 1, 0},  1, 0x07f},
    {"2g.36gb",        14, 2, 3,  33792, { 32,  2, 2, 0, 2, 0},  2, 0x015},
    {"3g.72gb",         9, 3, 2,  72192, { 60,  3, 3, 0, 3, 0},  4, 0x011},
    {"4g.72gb",         5, 4, 1,  72192, { 64,  4, 4, 0, 4, 0},  4, 0x001},
    {"7g.144gb",        0, 7, 1, 145920, {132,  8, 7, 0, 7, 1},  8, 0x001},
    {"1g.18gb+me",     20, 1, 1,  16384, { 16,  1, 1, 0, 1, 1},  1, 0x07f},
    {"1g.36gb",        15, 1, 4,  33792, { 26,  1, 1, 0, 1, 0},  2, 0x055},
    {0},
};

static const struct known_profile gb200[] = {
    {"1g.23gb",        19, 1, 7,  21760, { 18,  2, 1, 0, 1, 0},  1, 0x07f},
    {"2g.47gb",        14, 2, 3,  46848, { 36,  4, 2, 0, 2, 0},  2, 0x015},
    {"3g.93gb",         9, 3, 2,  94464, { 72,  6, 3, 0, 3, 0},  4, 0x011},
    {"4g.93gb",         5, 4, 1,  94464, { 72,  8, 4, 0, 4, 0},  4, 0x001},
    {"7g.186gb",        0, 7, 1, 188672, {152, 16, 7, 0, 7, 1},  8, 0x001},
    {"1g.23gb+me",     20, 1, 1,  21760, { 18,  2, 1, 0, 1, 1},  1, 0x07f},
    {"1g.47gb",        15, 1, 4,  46848, { 30,  2, 1, 0, 1, 0},  2, 0x055},
    {0},
};

static const struct known_profile b300[] = {
    {"1g.34gb",        19, 1, 7,  31488, { 18,  2, 1, 0, 1, 0},  1, 0x07f},
    {"2g.67gb",        14, 2, 3,  68096, { 36,  4, 2, 0, 2, 0},  2, 0x015},
    {"3g.135gb",        9, 3, 2, 136960, { 72,  6, 3, 0, 3, 0},  4, 0x011},
    {"4g.135gb",        5, 4, 1, 136960, { 72,  8, 4, 0, 4, 0},  4, 0x001},
    {"7g.269gb",        0, 7, 1, 274048, {148, 16, 7, 0, 7, 1},  8, 0x001},
    {"1g.34gb+me",     20, 1, 1,  31488, { 18,  2, 1, 0, 1, 1},  1, 0x07f},
    {"1g.67gb",        15, 1, 4,  68096, { 30,  2, 1, 0, 1, 0},  2, 0x055},
    {0},
};

static const struct known_profile gb300[] = {
    {"1g.35gb",        19, 1, 7,  32512, { 18,  2, 1, 0, 1, 0},  1, 0x07f},
    {"2g.70gb",        14, 2, 3,  70400, { 36,  4, 2, 0, 2, 0},  2, 0x015},
    {"3g.139gb",        9, 3, 2, 141568, { 72,  6, 3, 0, 3, 0},  4, 0x011},
    {"4g.139gb",        5, 4, 1, 141568, { 72,  8, 4, 0, 4, 0},  4, 0x001},
    {"7g.278gb",        0, 7, 1, 283136, {152, 16, 7, 0, 7, 1},  8, 0x001},
    {"1g.35gb+me",     20, 1, 1,  32512, { 18,  2, 1, 0, 1, 1},  1, 0x07f},
    {"1g.70gb",        15, 1, 4,  70400, { 30,  2, 1, 0, 1, 0},  2, 0x055},
    {0},
};

static const struct known_profile rtx_pro_6000[] = {
    {"1g.24gb",        14, 1, 4,  24192, { 46,  1, 1, 1, 1, 0},  3, 0x249},
    {"2g.48gb",         5, 2, 2,  48512, { 94,  2, 2, 2, 2, 0},  6, 0x041},
    {"4g.96gb",         0, 4, 1,  97408, {188,  4, 4, 4, 4, 1}, 12, 0x001},
    {"1g.24gb+me",     21, 1, 1,  24192, { 46,  1, 1, 1, 1, 1},  3, 0x249},
    {"1g.24gb+gfx",    47, 1, 4,  24192, { 46,  1, 1, 1, 1, 0},  3, 0x249},
    {"2g.48gb+gfx",    35, 2, 2,  48512, { 94,  2, 2, 2, 2, 0},  6, 0x041},
    {"4g.96gb+gfx",    32, 4, 1,  97408, {188,  4, 4, 4, 4, 1}, 12, 0x001},
    {"1g.24gb-me",     67, 1, 4,  24192, { 46,  1, 0, 0, 0, 0},  3, 0x249},
    {"2g.48gb-me",     66, 2, 2,  48512, { 94,  2, 0, 0, 0, 0},  6, 0x041},
    {"1g.24gb+me.all", 65, 1, 1,  24192, { 46,  1, 4, 4, 4, 1},  3, 0x249},
    {"2g.48gb+me.all", 64, 2, 1,  48512, { 94,  2, 4, 4, 4, 1},  6, 0x041},
    {0},
};

/* Brands, PCI classes and some PCI ids are what is usual for the model; no listing confirms them.
 * `gpucarve-sim models` names the figures that are estimates. */
static const struct model {
    const char *key, *product, *brand, *architecture;
    unsigned compute_major, compute_minor;
    uint64_t memory_mib, reserved_mib;
    uint32_t pci_device, pci_class;
    const struct known_profile *profiles;
} models[] = {
    {"a100-40gb", "NVIDIA A100-SXM4-40GB", "Nvidia", "Ampere",
     8, 0, 40960, 518, 0x20b0, PCI_CLASS_3D, a100_40gb},
    {"a100-80gb", "NVIDIA A100-SXM4-80GB", "Nvidia", "Ampere",
     8, 0, 81920, 765, 0x20b2, PCI_CLASS_3D, a100_80gb},
    {"a30", "NVIDIA A30", "Nvidia", "Ampere",
     8, 0, 24576, 411, 0x20b7, PCI_CLASS_3D, a30},
    {"h100-80gb", "NVIDIA H100 80GB HBM3", "Nvidia", "Hopper",
     9, 0, 81559, 480, 0x2330, PCI_CLASS_3D, h100_80gb},
    {"h100-nvl", "NVIDIA H100 NVL", "Nvidia", "Hopper",
     9, 0, 95830, 530, 0x2321, PCI_CLASS_3D, h100_nvl},
    {"h200", "NVIDIA H200", "Nvidia", "Hopper",
     9, 0, 143771, 614, 0x2335, PCI_CLASS_3D, h200},
    {"b200", "NVIDIA B200", "Nvidia", "Blackwell",
     10, 0, 183359, 728, 0x2901, PCI_CLASS_3D, b200},
    {"gh200", "NVIDIA GH200 480GB", "Nvidia", "Hopper",
     9, 0, 97871, 600, 0x2342, PCI_CLASS_3D, gh200},
    {"gh200-144gb", "NVIDIA GH200 144G HBM3e", "Nvidia", "Hopper",
     9, 0, 146831, 650, 0x2348, PCI_CLASS_3D, gh200_144gb},
    {"gb200", "NVIDIA GB200", "Nvidia", "Blackwell",
     10, 0, 189471, 742, 0x2941, PCI_CLASS_3D, gb200},
    {"b300", "NVIDIA B300 SXM6 AC", "Nvidia", "Blackwell",
     10, 3, 275040, 926, 0x3182, PCI_CLASS_3D, b300},
    {"gb300", "NVIDIA GB300", "Nvidia", "Blackwell",
     10, 3, 284208, 947, 0x31c2, PCI_CLASS_3D, gb300},
    {"rtx-pro-6000-blackwell", "NVIDIA RTX PRO 6000 Blackwell Server Edition", "Nvidia", "Blackwell",
     12, 0, 97887, 638, 0x2bb5, PCI_CLASS_3D, rtx_pro_6000},
    {"t4", "Tesla T4", "Nvidia", "Turing",
     7, 5, 15360, 448, 0x1eb8, PCI_CLASS_3D, NULL},
    {"l4", "NVIDIA L4", "Nvidia", "Ada Lovelace",
     8, 9, 23034, 470, 0x27b8, PCI_CLASS_3D, NULL},
    {"l40s", "NVIDIA L40S", "Nvidia", "Ada Lovelace",
     8, 9, 46068, 609, 0x26b9, PCI_CLASS_3D, NULL},
    {"rtx-2080", "NVIDIA GeForce RTX 2080", "GeForce", "Turing",
     7, 5, 8192, 220, 0x1e82, PCI_CLASS_VGA, NULL},
    {"rtx-3090", "NVIDIA GeForce RTX 3090", "GeForce", "Ampere",
     8, 6, 24576, 320, 0x2204, PCI_CLASS_VGA, NULL},
    {"titan-rtx", "NVIDIA TITAN RTX", "Titan", "Turing",
     7, 5, 24576, 360, 0x1e02, PCI_CLASS_VGA, NULL},
    /* Its brand, architecture and memory are estimates. */
    {"dgx-display", "NVIDIA DGX Display", "NvidiaRTX", "Turing",
     7, 5, 4096, 150, 0x1fb0, PCI_CLASS_VGA, NULL},
    {"gb10", "NVIDIA GB10", "NvidiaRTX", "Blackwell",
     12, 1, 0, 0, 0x2e12, PCI_CLASS_VGA, NULL},
};
/* clang-format on */

/* These come on a board that joins them through NVSwitches. */
static bool is_sxm(const struct model *model)
{
    static const char *const keys[] = {"a100-40gb", "a100-80gb", "h100-80gb", "h200",
                                       "b200",      "gb200",     "b300",      "gb300"};

    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (streq(model->key, keys[i]))
            return true;
    return false;
}

char *models_uuid(const char *kind, unsigned index, unsigned start)
{
    return xasprintf("%s-00000000-0000-0000-%04x-%012x", kind, start, index);
}

static struct card make_card(const struct model *model, unsigned index)
{
    enum mig_mode mig = model->profiles ? MIG_OFF : MIG_UNSUPPORTED;
    struct card card = {
        .uuid = models_uuid("GPU", index, 0),
        .index = index,
        .minor = index,
        .number = index,
        .product = xstrdup(model->product),
        .brand = xstrdup(model->brand),
        .architecture = xstrdup(model->architecture),
        .compute_major = model->compute_major,
        .compute_minor = model->compute_minor,
        .memory_mib = model->memory_mib,
        .reserved_mib = model->reserved_mib,
        .pci_bus_id = xasprintf("0000:%02x:00.0", index + 1),
        .numa_node = -1,
        .pci_device_id = model->pci_device << 16 | NVIDIA_VENDOR,
        .pci_class = model->pci_class,
        .links.to_switch = is_sxm(model),
        .mig = mig,
        .mig_pending = mig,
    };

    for (const struct known_profile *known = model->profiles; known && known->name; known++) {
        struct profile profile = {
            .name = xstrdup(known->name),
            .id = known->id,
            .compute_slices = known->compute_slices,
            .max_instances = known->max_instances,
            .memory_mib = known->memory_mib,
            .size = known->size,
            .starts = known->starts,
        };

        memcpy(profile.engines, known->engines, sizeof(profile.engines));
        VEC_PUSH(&card.profiles, profile);
    }
    return card;
}

static int find_model(const char *key, const struct model **out, struct error *err)
{
    for (*out = models; *out < models + COUNT_OF(models); ++*out)
        if (strcasecmp((*out)->key, key) == 0)
            return 0;

    CLEANUP(strings_clear) strings names = models_names();
    CLEANUP_FREE char *list = strings_join(&names, ", ");
    return error_set(err, "\"%s\" is not a known model\n  choose from %s", key, list);
}

int models_inventory(const char *gpus, struct inventory *out, struct error *err)
{
    CLEANUP(inventory_clear)
    struct inventory inventory = {.driver_version = xstrdup("580.65.06"), .cuda_version = 13000};
    CLEANUP(strings_clear) strings items = strings_split(gpus, ",");

    if (!items.count)
        return error_set(err, "no model is given\n  write MODEL:N, such as h100-80gb:8");
    VEC_FOREACH(item, &items) {
        const char *colon = strchrnul(*item, ':');
        CLEANUP_FREE char *key = xstrndup(*item, (size_t)(colon - *item));
        const struct model *model;
        uint64_t count = 1;

        if (find_model(key, &model, err) < 0)
            return -1;
        if (*colon && (!parse_unsigned(colon + 1, UINT32_MAX, &count) || !count))
            return error_set(err, "\"%s\" has no count of 1 or more\n  write MODEL:N, such as %s:8", *item,
                             key);
        if (inventory.cards.count + count > MODELS_CARDS_MAX)
            return error_set(err, "\"%s\" is more than %d cards", gpus, MODELS_CARDS_MAX);
        while (count--)
            VEC_PUSH(&inventory.cards, make_card(model, (unsigned)inventory.cards.count));
    }
    *out = TAKE(inventory);
    return 0;
}

strings models_names(void)
{
    strings names = {0};

    for (size_t i = 0; i < COUNT_OF(models); i++)
        strings_add(&names, "%s", models[i].key);
    return names;
}
