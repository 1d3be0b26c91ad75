#include "core/ledger/claim_config.h"

#include "base/quantity.h"
#include "core/dra/claim.h"

#include <strings.h>

#define NVIDIA_VERSION "resource.nvidia.com/v1beta1"

static int unpack(json_t *object, struct error *err, const char *format, ...)
{
    json_error_t problem;
    va_list args;

    va_start(args, format);
    int result = json_vunpack_ex(object, &problem, JSON_STRICT, format, args);
    va_end(args);
    return result < 0 ? error_set(err, "%s", problem.text) : 0;
}

static int read_percent(json_int_t value, const char *field, unsigned *out, struct error *err)
{
    if (value < 0 || value > 100)
        return error_set(err, "%s is %lld, and must be from 0 to 100", field, (long long)value);
    *out = (unsigned)value;
    return 0;
}

static int read_memory(const json_t *value, uint64_t *mib, struct error *err)
{
    CLEANUP_FREE char *text = json_is_string(value) ? xstrdup(json_string_value(value)) : json_print(value);
    struct quantity bytes;

    if (quantity_parse(text, &bytes, err) < 0)
        return error_wrap(err, "memory limit");
    if (bytes.value < MIB)
        return error_set(err, "the memory limit \"%s\" is in bytes, and below 1Mi", text);
    *mib = bytes.value / MIB;
    return 0;
}

static int read_mps(json_t *config, const struct claim_config_target *target, struct cap *cap,
                    struct error *err)
{
    json_t *memory = NULL, *per_device = NULL, *value;
    json_int_t percent = 0;
    const char *key;
    int multi_user; /* every daemon is */
    uint64_t position;

    if (unpack(config, err, "{s?I,s?o,s?o,s?b}", "defaultActiveThreadPercentage", &percent,
               "defaultPinnedDeviceMemoryLimit", &memory, "defaultPerDevicePinnedMemoryLimit", &per_device,
               "multiUser", &multi_user) < 0 ||
        read_percent(percent, "defaultActiveThreadPercentage", &cap->compute_percent, err) < 0)
        return -1;
    if (per_device && !json_is_object(per_device))
        return error_set(err, "defaultPerDevicePinnedMemoryLimit must map positions or UUIDs to quantities");

    json_object_foreach(per_device, key, value) {
        bool is_position = parse_unsigned(key, CLAIM_PIECES_MAX, &position);

        if (!is_position && !after_prefix(key, "GPU-") && !after_prefix(key, "MIG-"))
            return error_set(err, "\"%s\" is neither a device's position nor its UUID", key);
        if (is_position ? position == target->position : streq(key, target->uuid))
            memory = value;
    }
    return memory ? read_memory(memory, &cap->memory_mib, err) : 0;
}

static int read_time_slicing(json_t *config, enum interval *interval, struct error *err)
{
    const char *word = "Default";

    if (unpack(config, err, "{s?s}", "interval", &word) < 0)
        return -1;
    for (unsigned i = 0; interval_words[i]; i++)
        if (strcasecmp(word, interval_words[i]) == 0) {
            *interval = i;
            return 0;
        }
    return error_set(err, "the interval \"%s\" is not Default, Short, Medium or Long", word);
}

static int read_nvidia(json_t *parameters, const struct claim_config_target *target, struct claim_config *out,
                       struct error *err)
{
    json_t *sharing = NULL, *time_slicing = NULL, *mps = NULL;
    const char *known, *strategy;

    if (unpack(parameters, err, "{s:s,s:s,s?o}", "apiVersion", &known, "kind", &known, "sharing", &sharing) <
        0)
        return -1;
    if (!sharing || json_is_null(sharing))
        return 0;
    if (unpack(sharing, err, "{s:s,s?o,s?o}", "strategy", &strategy, "timeSlicingConfig", &time_slicing,
               "mpsConfig", &mps) < 0)
        return error_wrap(err, "sharing");

    if (streq(strategy, "MPS")) {
        if (time_slicing)
            return error_set(err, "the strategy MPS takes no timeSlicingConfig");
        out->sharing = SHARING_MPS;
        return mps && read_mps(mps, target, &out->cap, err) < 0 ? error_wrap(err, "mpsConfig") : 0;
    }
    if (!streq(strategy, "TimeSlicing"))
        return error_set(err, "the strategy \"%s\" is neither TimeSlicing nor MPS", strategy);
    if (target->is_slice)
        return time_slicing ? error_set(err, "a slice has no interval, so it takes no timeSlicingConfig") : 0;
    if (mps)
        return error_set(err, "the strategy TimeSlicing takes no mpsConfig");
    out->sharing = SHARING_TIME_SLICING;
    return time_slicing ? read_time_slicing(time_slicing, &out->interval, err) : 0;
}

static int read_own(json_t *parameters, struct claim_config *out, struct error *err)
{
    json_int_t percent = 0;
    int different_cards = false;
    const char *known;

    if (unpack(parameters, err, "{s:s,s:s,s?s,s?I,s?b}", "apiVersion", &known, "kind", &known, "group",
               &out->group, "computePercent", &percent, "differentCards", &different_cards) < 0)
        return -1;
    out->different_cards = different_cards;
    return read_percent(percent, "computePercent", &out->compute_percent, err);
}

static bool names_request(json_t *entry, const char *request)
{
    JSON_FOREACH(name, json_at(entry, "requests")) {
        const char *rest = json_is_string(name) ? after_prefix(request, json_string_value(name)) : NULL;

        if (rest && (*rest == '\0' || *rest == '/'))
            return true;
    }
    return false;
}

/* The API server lists those of classes first. */
static int pick(json_t *entries, const struct claim_config_target *target, json_t **nvidia, json_t **own,
                struct error *err)
{
    JSON_FOREACH(entry, entries) {
        json_t *parameters = json_at(entry, "opaque.parameters");
        const char *version = json_string_at(parameters, "apiVersion"),
                   *kind = json_string_at(parameters, "kind");
        bool named = names_request(entry, target->request);

        if (!streq(json_string_at(entry, "opaque.driver"), DRIVER_NAME) ||
            (!named && json_array_size(json_at(entry, "requests"))))
            continue;

        if (streq(version, CONFIG_VERSION) && streq(kind, CONFIG_KIND))
            *own = parameters;
        else if (!streq(version, NVIDIA_VERSION) ||
                 (!streq(kind, "GpuConfig") && !streq(kind, "MigDeviceConfig")))
            return error_set(err,
                             "the config \"%s\" of \"%s\" is unknown\n  use GpuConfig or MigDeviceConfig "
                             "of " NVIDIA_VERSION,
                             kind ? kind : "", version ? version : "");
        else if (streq(kind, "MigDeviceConfig") == target->is_slice)
            *nvidia = parameters;
        else if (named)
            return error_set(err, "a %s cannot configure a %s", kind, target->is_slice ? "slice" : "card");
    }
    return 0;
}

int claim_config_read(json_t *entries, const struct claim_config_target *target, struct claim_config *out,
                      struct error *err)
{
    json_t *nvidia = NULL, *own = NULL;

    *out = (struct claim_config){0};
    if (pick(entries, target, &nvidia, &own, err) < 0)
        return -1;
    if (nvidia && read_nvidia(nvidia, target, out, err) < 0)
        return error_wrap(err, "%s", json_string_at(nvidia, "kind"));
    if (own && read_own(own, out, err) < 0)
        return error_wrap(err, CONFIG_KIND);
    return 0;
}
