#include "core/policy/device_plugin_config.h"

#include "core/card/driver_files.h"

#include <strings.h>

/* As in the plugin, keys outside a sharing block match in any letter case. */
#define OUTER(key, value_type, ...)                                                                          \
    {                                                                                                        \
        .name = (key), .type = (value_type), .any_case = true, .may_be_empty = true, __VA_ARGS__             \
    }
/* A setting of the plugin's own process, of which nobody would expect an effect here. */
#define INERT(key, value_type) OUTER(key, value_type, .no_effect = NULL)
#define IDLE(key, value_type, usual_value, why)                                                              \
    OUTER(key, value_type, .usual = (usual_value), .no_effect = (why))

#define BY_CDI "containers get their devices through CDI"
#define BY_DRIVER_ROOT "give gpucarve --driver-root, or the chart's driverRoot"
#define NOT_INJECTED "gpucarve does not add these devices to containers"

static const char *const versions[] = {"v1", NULL};
static const char *const strategies[] = {"none", "single", "mixed", NULL};

static const struct key plugin_keys[] = {
    INERT("passDeviceSpecs", VALUE_BOOL),
    IDLE("deviceListStrategy", VALUE_OTHER, "envvar", BY_CDI),
    IDLE("deviceIDStrategy", VALUE_TEXT, "uuid", "devices are named by UUID"),
    IDLE("cdiAnnotationPrefix", VALUE_TEXT, "cdi.k8s.io/", BY_CDI),
    INERT("nvidiaCTKPath", VALUE_TEXT),
    INERT("containerDriverRoot", VALUE_TEXT),
    IDLE("sharedDevicesAllocationPolicy", VALUE_TEXT, NULL, "gpucarve has its own order of shares"),
    {0},
};

static const struct key gfd_keys[] = {
    IDLE("oneshot", VALUE_BOOL, "false", "labels are written whenever they change"),
    INERT("noTimestamp", VALUE_BOOL),
    INERT("sleepInterval", VALUE_TEXT),
    INERT("outputFile", VALUE_TEXT),
    IDLE("machineTypeFile", VALUE_TEXT, "/sys/class/dmi/id/product_name", "the machine is named by DMI"),
    {0},
};

static const struct key flag_keys[] = {
    OUTER("migStrategy", VALUE_TEXT, .choices = strategies),
    INERT("failOnInitError", VALUE_BOOL),
    INERT("mpsRoot", VALUE_TEXT),
    IDLE("nvidiaDriverRoot", VALUE_TEXT, "/", BY_DRIVER_ROOT),
    IDLE("nvidiaDevRoot", VALUE_TEXT, "/", BY_DRIVER_ROOT),
    OUTER("gdrcopyEnabled", VALUE_BOOL, .no_effect = NULL),
    OUTER("gdsEnabled", VALUE_BOOL, .no_effect = NULL),
    OUTER("mofedEnabled", VALUE_BOOL, .no_effect = NULL),
    INERT("useNodeFeatureAPI", VALUE_BOOL),
    IDLE("deviceDiscoveryStrategy", VALUE_TEXT, "auto", "cards are found through NVML"),
    OUTER("plugin", VALUE_MAP, .keys = plugin_keys),
    OUTER("gfd", VALUE_MAP, .keys = gfd_keys),
    {0},
};

static const struct key naming_keys[] = {
    {.name = "pattern", .type = VALUE_TEXT, .required = true},
    {.name = "name", .type = VALUE_TEXT, .required = true},
    {0},
};

static const struct key resources_keys[] = {
    OUTER("gpus", VALUE_MAPS, .keys = naming_keys),
    OUTER("mig", VALUE_MAPS, .keys = naming_keys),
    {0},
};

static const struct key replication_keys[] = {
    {.name = "name", .type = VALUE_TEXT, .required = true},
    {.name = "replicas", .type = VALUE_NUMBER, .required = true},
    {.name = "rename", .type = VALUE_TEXT},
    {.name = "devices", .type = VALUE_OTHER},
    {.name = "id", .type = VALUE_OTHER},
    {0},
};

static const struct key block_keys[] = {
    {.name = "renameByDefault", .type = VALUE_BOOL},
    {.name = "failRequestsGreaterThanOne", .type = VALUE_BOOL},
    {.name = "resources", .type = VALUE_MAPS, .keys = replication_keys},
    {0},
};

static const struct key sharing_keys[] = {
    OUTER("timeSlicing", VALUE_MAP, .keys = block_keys),
    OUTER("mps", VALUE_MAP, .keys = block_keys),
    {0},
};

static const struct key imex_keys[] = {
    IDLE("channelIDs", VALUE_OTHER, NULL, NOT_INJECTED),
    IDLE("required", VALUE_BOOL, "false", NOT_INJECTED),
    {0},
};

static const struct key top_keys[] = {
    OUTER("version", VALUE_TEXT, .choices = versions),     OUTER("flags", VALUE_MAP, .keys = flag_keys),
    OUTER("resources", VALUE_MAP, .keys = resources_keys), OUTER("sharing", VALUE_MAP, .keys = sharing_keys),
    OUTER("imex", VALUE_MAP, .keys = imex_keys),           {0},
};

static void naming_clear(struct naming *naming)
{
    free(naming->where);
    free(naming->pattern);
    free(naming->name);
}

static void replication_clear(struct replication *replication)
{
    free(replication->where);
    free(replication->name);
    strings_clear(&replication->devices);
    free(replication->shares.resource_name);
}

void device_plugin_config_free(struct device_plugin_config *file)
{
    if (!file)
        return;
    free(file->where);
    VEC_CLEAR(&file->namings, naming_clear);
    VEC_CLEAR(&file->replications, replication_clear);
    free(file);
}

DEFINE_CLEANUP(struct device_plugin_config *, device_plugin_config_free)

static int read_namings(struct config_file *config, const char *key, struct device_plugin_config *file,
                        struct error *err)
{
    struct config_items items = config_one_or_many(yaml_get(yaml_get(&config->root, "resources"), key));

    VEC_FOREACH(map, &items) {
        struct naming *naming = VEC_PUSH(&file->namings, {.where = config_where(config, map),
                                                          .of_slices = streq(key, "mig"),
                                                          .pattern = xstrdup(config_text(map, "pattern"))});

        if (check_pattern_length(config, yaml_get(map, "pattern"), strlen(naming->pattern), err) < 0 ||
            read_resource_name(config, yaml_get(map, "name"), "", &naming->name, err) < 0)
            return -1;
    }
    return 0;
}

/* The usual spelling of an item of `devices`, or NULL if it is none. */
static char *parse_device(const char *text)
{
    const char *colon = strchrnul(text, ':');
    CLEANUP_FREE char *first = xstrndup(text, (size_t)(colon - text));
    uint64_t card, slice;

    if (strncasecmp(text, "GPU-", 4) == 0 || strncasecmp(text, "MIG-", 4) == 0)
        return xstrdup(text);
    if (!parse_unsigned(first, UINT32_MAX, &card))
        return NULL;
    if (!*colon)
        return xasprintf("%u", (unsigned)card);
    return parse_unsigned(colon + 1, UINT32_MAX, &slice) ? xasprintf("%u:%u", (unsigned)card, (unsigned)slice)
                                                         : NULL;
}

/* A bare number is a count under "devices", and an index under "id". */
static int read_devices(const struct config_file *config, const struct yaml *node,
                        struct replication *replication, struct error *err)
{
    struct config_items items = config_one_or_many(node);

    if (node->text && strcasecmp(node->text, "all") == 0)
        return 0;
    if (streq(node->key, "devices") && config_parse_number(node, &replication->count)) {
        if (!replication->count)
            return config_fail(config, node, err,
                               "\"devices: 0\" is a count, and asks for no GPU\n  to share only GPU 0, write "
                               "\"devices: [0]\"");
        return 0;
    }
    if (!items.count)
        return config_fail(config, node, err, "\"%s\" is an empty list\n  for every device, write \"all\"",
                           node->key);
    VEC_FOREACH(item, &items)
        if (!*VEC_PUSH(&replication->devices, parse_device(config_show(item))))
            return config_fail(
                config, item, err,
                "\"%s\" is not a device\n  write a list of indexes or UUIDs, such as [0, \"1:0\", GPU-...]",
                config_show(item));
    return 0;
}

static int read_replication(struct config_file *config, const struct yaml *block, const struct yaml *map,
                            struct replication *out, struct error *err)
{
    const struct yaml *devices = yaml_get(map, "devices"), *id = yaml_get(map, "id"),
                      *rename = yaml_get(map, "rename");
    struct share_config *shares = &out->shares;

    out->where = config_where(config, map);
    shares->sharing = streq(block->key, "mps") ? SHARING_MPS : SHARING_TIME_SLICING;
    shares->one_at_a_time = config_bool(block, "failRequestsGreaterThanOne", shares->sharing == SHARING_MPS);
    if (devices && id)
        return config_fail(config, id, err,
                           "\"id\" and \"devices\" both choose devices\n  keep only \"devices\"");
    if (read_replicas(config, map, shares->sharing, &shares->replicas, err) < 0 ||
        ((devices || id) && read_devices(config, devices ? devices : id, out, err) < 0))
        return -1;

    const char *suffix =
        !rename && shares->replicas > 1 && config_bool(block, "renameByDefault", false) ? ".shared" : "";
    if (read_resource_name(config, yaml_get(map, "name"), suffix, &out->name, err) < 0)
        return -1;
    if (rename)
        return read_resource_name(config, rename, "", &shares->resource_name, err);
    shares->resource_name = xasprintf("%s%s", out->name, suffix);
    return 0;
}

static int read_block(struct config_file *config, const char *key, struct device_plugin_config *file,
                      struct error *err)
{
    const struct yaml *block = yaml_get(yaml_get(&config->root, "sharing"), key);
    struct config_items items = config_one_or_many(yaml_get(block, "resources"));

    if (!block)
        return 0;
    if (block->children.count && !items.count)
        return config_fail(
            config, block, err,
            "\"%s\" shares nothing\n  under it, write \"resources: [{name: nvidia.com/gpu, replicas: 4}]\"",
            key);
    VEC_FOREACH(map, &items)
        if (read_replication(config, block, map, VEC_PUSH(&file->replications, {0}), err) < 0)
            return -1;
    return 0;
}

int device_plugin_config_read(struct config_file *config, struct device_plugin_config **out,
                              struct error *err)
{
    CLEANUP(device_plugin_config_freep) struct device_plugin_config *file = xcalloc(1, sizeof(*file));

    if (config_check(config, top_keys, err) < 0)
        return -1;

    const struct yaml *flags = yaml_get(&config->root, "flags"), *strategy = yaml_get(flags, "migStrategy");
    file->where = config_where(config, strategy ? strategy : &config->root);
    file->strategy = config_choice(flags, "migStrategy", strategies);
    file->gpudirect = (config_bool(flags, "gdrcopyEnabled", false) ? GPUDIRECT_GDRCOPY : 0) |
                      (config_bool(flags, "gdsEnabled", false) ? GPUDIRECT_STORAGE : 0) |
                      (config_bool(flags, "mofedEnabled", false) ? GPUDIRECT_RDMA : 0);
    if (read_namings(config, "gpus", file, err) < 0 || read_namings(config, "mig", file, err) < 0 ||
        read_block(config, "mps", file, err) < 0 || read_block(config, "timeSlicing", file, err) < 0)
        return -1;
    *out = TAKE(file);
    return 0;
}
