#include "core/policy/mig_parted_config.h"

#include <ctype.h>

/* "0x20B010DE:0x134F10DE": a PCI device and its vendor, then perhaps the same of the subsystem. */
struct pci_filter {
    uint32_t device, subsystem;
};

struct entry {
    VEC(struct pci_filter) filters; /* none: any model */
    VEC(unsigned) indexes;          /* none: all */
    struct mig_setting setting;
};

struct named_config {
    char *name;
    VEC(struct entry) entries;
};

struct mig_configs {
    char *where;
    VEC(struct named_config) list;
};

static const char *const versions[] = {"v1", NULL};

static const struct key entry_keys[] = {
    {.name = "devices", .type = VALUE_OTHER, .required = true},
    {.name = "device-filter", .type = VALUE_OTHER, .may_be_empty = true},
    {.name = "mig-enabled", .type = VALUE_BOOL, .required = true},
    {.name = "mig-devices", .type = VALUE_OTHER, .may_be_empty = true},
    {0},
};

static const struct key top_keys[] = {
    {.name = "version", .type = VALUE_TEXT, .choices = versions},
    {.name = "mig-configs", .type = VALUE_NAMED, .keys = entry_keys, .required = true},
    {0},
};

static void entry_clear(struct entry *entry)
{
    VEC_FREE(&entry->filters);
    VEC_FREE(&entry->indexes);
    mig_setting_clear(&entry->setting);
}

static void named_config_clear(struct named_config *named)
{
    free(named->name);
    VEC_CLEAR(&named->entries, entry_clear);
}

void mig_configs_free(struct mig_configs *configs)
{
    if (!configs)
        return;
    free(configs->where);
    VEC_CLEAR(&configs->list, named_config_clear);
    free(configs);
}

/* What follows "0x" and eight hexadecimal digits, or NULL. */
static const char *parse_pci_id(const char *text, uint32_t *out)
{
    if (strncasecmp(text, "0x", 2) != 0 || strspn(text + 2, "0123456789abcdefABCDEF") != 8)
        return NULL;
    *out = (uint32_t)strtoul(text, NULL, 16);
    return text + 10;
}

static int read_filters(const struct config_file *config, const struct yaml *node, struct entry *entry,
                        struct error *err)
{
    struct config_items items = config_one_or_many(node);

    VEC_FOREACH(item, &items) {
        struct pci_filter *filter = VEC_PUSH(&entry->filters, {0});
        const char *rest = parse_pci_id(config_show(item), &filter->device);

        if (rest && *rest == ':')
            rest = parse_pci_id(rest + 1, &filter->subsystem);
        if (!rest || *rest)
            return config_fail(
                config, item, err,
                "\"%s\" is not a PCI id\n  write the device and then the vendor, as in \"0x20B010DE\"",
                config_show(item));
    }
    return 0;
}

static int read_devices(const struct config_file *config, const struct yaml *node, struct entry *entry,
                        struct error *err)
{
    unsigned index;

    if (streq(node->text, "all"))
        return 0;
    if (config_parse_number(node, &index))
        return config_fail(config, node, err,
                           "\"devices\" takes no bare number\n  for GPU %u, write \"devices: [%u]\"", index,
                           index);
    if (node->kind != YAML_LIST || !node->children.count)
        return config_fail(config, node, err,
                           "\"devices\" must be \"all\", or a list of indexes such as [0, 1]");
    VEC_FOREACH(item, &node->children) {
        if (!config_parse_number(item, &index))
            return config_fail(config, item, err,
                               "\"%s\" is not the index of a GPU\n  write a list such as [0, 1]",
                               config_show(item));
        VEC_PUSH(&entry->indexes, index);
    }
    return 0;
}

static int read_entry(const struct config_file *config, const struct yaml *map, struct entry *entry,
                      struct error *err)
{
    const struct yaml *slices = yaml_get(map, "mig-devices");

    if (read_devices(config, yaml_get(map, "devices"), entry, err) < 0 ||
        read_filters(config, yaml_get(map, "device-filter"), entry, err) < 0 ||
        (slices && mig_setting_read(config, slices, &entry->setting, err) < 0))
        return -1;

    if (config_bool(map, "mig-enabled", false)) {
        if (!slices)
            return config_fail(
                config, map, err,
                "\"mig-devices\" is missing\n  for MIG mode with no slices, write \"mig-devices: {}\"");
        return 0;
    }
    if (slices && entry->setting.slices.count)
        return config_fail(config, slices, err,
                           "there can be no slices while \"mig-enabled\" is false\n  set it to true, or "
                           "remove \"mig-devices\"");
    mig_setting_clear(&entry->setting);
    entry->setting = (struct mig_setting){.kind = MIG_SETTING_OFF, .where = config_where(config, map)};
    return 0;
}

int mig_configs_read(struct config_file *config, struct mig_configs **out, struct error *err)
{
    if (config_check(config, top_keys, err) < 0)
        return -1;

    const struct yaml *all = yaml_get(&config->root, "mig-configs");
    CLEANUP(mig_configs_freep)
    struct mig_configs *configs = NEW(struct mig_configs, .where = config_where(config, all));

    if (!all->children.count)
        return config_fail(config, all, err, "\"mig-configs\" holds no config");
    VEC_FOREACH(list, &all->children) {
        struct named_config *named = VEC_PUSH(&configs->list, {.name = xstrdup(list->key)});

        VEC_FOREACH(map, &list->children)
            if (read_entry(config, map, VEC_PUSH(&named->entries, {0}), err) < 0)
                return -1;
    }
    *out = TAKE(configs);
    return 0;
}

int mig_configs_parse(const char *name, const char *data, size_t length, struct mig_configs **out,
                      struct error *err)
{
    CLEANUP(config_clear) struct config_file config = {0};

    if (config_open(name, NULL, data, length, &config, err) < 0)
        return -1;
    return mig_configs_read(&config, out, err);
}

static bool entry_covers(const struct entry *entry, const struct card *card)
{
    bool model = !entry->filters.count;

    VEC_FOREACH(filter, &entry->filters)
        model |= filter->device == card->pci_device_id &&
                 (!filter->subsystem || filter->subsystem == card->pci_subsystem_id);
    VEC_FOREACH(index, &entry->indexes)
        if (*index == card->index)
            return model;
    return model && !entry->indexes.count && card->mig != MIG_UNSUPPORTED;
}

/* The last entry that covers a card decides, since mig-parted applies one after the other. */
static struct mig_setting setting_from_file(const struct named_config *named, const struct card *card)
{
    const struct entry *last = NULL;

    VEC_FOREACH(entry, &named->entries)
        if (entry_covers(entry, card))
            last = entry;
    return last ? mig_setting_copy(&last->setting) : (struct mig_setting){0};
}

/* The profile with that much compute and the least memory, among those with no suffix. */
static const struct profile *plain_profile(const struct card *card, unsigned compute_slices)
{
    const struct profile *least = NULL;

    VEC_FOREACH(profile, &card->profiles)
        if (profile->compute_slices == compute_slices && has_suffix(profile->name, "gb") &&
            (!least || profile->size < least->size))
            least = profile;
    return least;
}

static void add_balanced(const struct card *card, struct mig_setting *setting)
{
    static const struct {
        unsigned compute_slices, count;
    } balanced[] = {{1, 2}, {2, 1}, {3, 1}};

    for (size_t i = 0; i < COUNT_OF(balanced); i++) {
        const struct profile *profile = plain_profile(card, balanced[i].compute_slices);

        if (profile)
            VEC_PUSH(&setting->slices, {xstrdup(profile->name), balanced[i].count});
    }
}

/* "all-1g.10gb.me" for 1g.10gb+me, since a label cannot hold a plus. */
static char *all_of_name(const struct profile *profile)
{
    CLEANUP_FREE char *resource = profile_resource_name(profile->name);

    return xasprintf("all-%s", after_prefix(resource, "nvidia.com/mig-"));
}

static void add_all_of(const char *name, const struct card *card, struct mig_setting *setting)
{
    VEC_FOREACH(profile, &card->profiles) {
        CLEANUP_FREE char *its_name = all_of_name(profile);

        if (streq(name, its_name))
            VEC_PUSH(&setting->slices, {xstrdup(profile->name), mig_layout_capacity(card, profile)});
    }
}

static bool is_general(const char *name)
{
    return streq(name, "all-disabled") || streq(name, "all-enabled") || streq(name, "all-balanced");
}

static struct mig_setting built_in_setting(const char *name, const struct card *card)
{
    const char *profile = after_prefix(name, "all-");
    struct mig_setting setting = {.kind = streq(name, "all-disabled") ? MIG_SETTING_OFF : MIG_SETTING_FIXED};

    if (streq(name, "all-balanced"))
        add_balanced(card, &setting);
    add_all_of(name, card, &setting);

    bool may_have_profile = !card->profiles.count && profile && isdigit((unsigned char)*profile);
    if (card->mig != MIG_UNSUPPORTED && (is_general(name) || setting.slices.count || may_have_profile))
        setting.where = xasprintf("MIG config %s", name);
    else
        mig_setting_clear(&setting);
    return setting;
}

static int hint_with_names(const struct mig_configs *file, const struct inventory *inventory,
                           struct error *err)
{
    CLEANUP(strings_clear) strings names = strings_split("all-disabled all-enabled all-balanced", " ");

    VEC_FOREACH(card, &inventory->cards) {
        VEC_FOREACH(profile, &card->profiles) {
            CLEANUP_FREE char *name = all_of_name(profile);

            if (!strings_contain(&names, name))
                VEC_PUSH(&names, TAKE(name));
        }
    }
    if (file)
        VEC_FOREACH(named, &file->list)
            if (!strings_contain(&names, named->name))
                strings_add(&names, "%s", named->name);

    CLEANUP_FREE char *list = strings_join(&names, ", ");
    return error_hint(err, "choose from %s", list);
}

static const struct named_config *find_config(const struct mig_choice *choice)
{
    if (choice->file)
        VEC_FOREACH(named, &choice->file->list)
            if (choice->name ? streq(named->name, choice->name) : choice->file->list.count == 1)
                return named;
    return NULL;
}

int mig_choice_settings(const struct mig_choice *choice, const struct inventory *inventory, mig_settings *out,
                        strings *warnings, struct error *err)
{
    CLEANUP(mig_settings_clear) mig_settings settings = {0};
    const struct named_config *named = find_config(choice);
    bool covers_any = false, failures = false;

    if (!named && !choice->name) {
        (void)error_set(err,
                        "%s: there are several configs, and neither the label nvidia.com/mig.config nor "
                        "--mig-config picks one",
                        choice->file->where);
        return hint_with_names(choice->file, inventory, err);
    }
    VEC_FOREACH(card, &inventory->cards) {
        struct mig_setting setting =
            named ? setting_from_file(named, card) : built_in_setting(choice->name, card);

        covers_any |= setting.kind != MIG_SETTING_NONE;
        failures |= card->failure != NULL;
        VEC_PUSH(&settings, setting);
    }
    if (!covers_any && !named && !is_general(choice->name) && !failures) {
        (void)error_set(err, "there is no MIG config \"%s\" for these cards", choice->name);
        return hint_with_names(choice->file, inventory, err);
    }
    if (!covers_any && !streq(choice->name, "all-disabled"))
        strings_add(warnings, "the MIG config \"%s\" covers no card", named ? named->name : choice->name);
    *out = TAKE(settings);
    return 0;
}
