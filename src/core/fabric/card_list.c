#include "core/fabric/card_list.h"

#include "core/card/models.h"
#include "core/dra/node_template.h"
#include "core/fabric/protocol.h"

#define CARDS_MAX 1024
#define UUID_LENGTH 40

static void fabric_card_clear(struct fabric_card *card)
{
    card_clear(&card->card);
    strings_clear(&card->nodes);
    free(card->attached_to);
    card_config_clear(&card->config);
}

void fabric_list_clear(struct fabric_list *list)
{
    free(TAKE(list->driver_version));
    VEC_CLEAR(&list->cards, fabric_card_clear);
    strings_clear(&list->warnings);
}

char *fabric_card_pool(const struct fabric_card *card)
{
    return xasprintf(FABRIC_POOL_PREFIX "gpu-%u", card->card.number);
}

static int read_model(const json_t *model, struct card *out, struct error *err)
{
    CLEANUP(inventory_clear) struct inventory known = {0};

    if (json_is_object(model))
        return template_read_card(model, out, err);
    if (!json_is_string(model) || strpbrk(json_string_value(model), ":,"))
        return error_set(err, "\"model\" must be a name such as \"h100-80gb\", or a card of gpucarve plan");
    if (models_inventory(json_string_value(model), &known, err) < 0)
        return -1;
    *out = TAKE(known.cards.items[0]);
    return 0;
}

/* The node compares it with NVML's, and would take a card that is spelled otherwise for its own. */
static bool is_uuid(const char *text)
{
    const char *rest = text ? after_prefix(text, "GPU-") : NULL;

    return rest && strlen(text) == UUID_LENGTH && !rest[strspn(rest, "0123456789abcdef-")];
}

static int read_card(const json_t *json, struct fabric_card *out, struct error *err)
{
    const char *uuid = json_string_at(json, "uuid");
    const json_t *nodes = json_at(json, "nodes"), *attached_to = json_object_get(json, "attachedTo");
    struct card *card = &out->card;

    if (!is_uuid(uuid))
        return error_set(err, "\"uuid\" must be as nvidia-smi -L shows it: \"GPU-\" and lower-case digits");
    if (read_model(json_at(json, "model"), card, err) < 0)
        return -1;
    out->nodes = json_to_strings(nodes);
    if (!json_is_array(nodes) || out->nodes.count != json_array_size(nodes))
        return error_set(err, "\"nodes\" must be a list of the names of nodes");
    /* A misspelt key must not make an attached card look free. */
    if (!json_is_null(attached_to) && !json_string_length(attached_to))
        return error_set(err, "\"attachedTo\" must be the name of a node, or null");
    out->attached_to = xstrdup(json_string_value(attached_to));

    struct card elsewhere = {.slices = TAKE(card->slices),
                             .pci_bus_id = TAKE(card->pci_bus_id),
                             .pcie_root = TAKE(card->pcie_root)};

    card_clear(&elsewhere);
    card->numa_node = -1;
    replace_string(&card->uuid, uuid);
    card->number = fabric_number(uuid);
    if (json_string_at(json, "product"))
        replace_string(&card->product, json_string_at(json, "product"));
    if (json_is_boolean(json_at(json, "mig")) && card->mig != MIG_UNSUPPORTED)
        card->mig = card->mig_pending = json_true_at(json, "mig") ? MIG_ON : MIG_OFF;
    return 0;
}

static int compare_numbers(const void *left, const void *right)
{
    const struct fabric_card *a = left, *b = right;

    return COMPARE(a->card.number, b->card.number);
}

static int make_configs(struct fabric_list *list, const struct policy *policy, bool overlap,
                        struct error *err)
{
    struct inventory inventory = {0};
    CLEANUP(card_configs_clear) card_configs decided = {0};

    VEC_FOREACH(each, &list->cards)
        VEC_PUSH(&inventory.cards, each->card);

    int result = policy_apply(policy, &inventory, &decided, &list->warnings, err);

    VEC_FREE(&inventory.cards);
    for (size_t i = 0; i < decided.count; i++) {
        struct fabric_card *each = &list->cards.items[i];

        each->config = TAKE(decided.items[i]);
        card_config_adapt(&each->config, &each->card, &(struct card_constraints){.overlap = overlap}, NULL);
    }
    return result;
}

int fabric_list_read(const char *text, const struct policy *policy, bool overlap, struct fabric_list *out,
                     struct error *err)
{
    CLEANUP(fabric_list_clear) struct fabric_list list = {0};
    json_auto_t *json = NULL;

    if (json_parse(text, strlen(text), &json, err) < 0)
        return -1;
    if (!json_is_array(json_at(json, "cards")) || json_array_size(json_at(json, "cards")) > CARDS_MAX)
        return error_set(err, "it needs \"cards\", a list of at most %d", CARDS_MAX);
    list.driver_version = xstrdup(json_string_at(json, "driverVersion"));
    list.cuda_version = (unsigned)json_integer_at(json, "cudaVersion");

    JSON_FOREACH(entry, json_at(json, "cards")) {
        unsigned index = (unsigned)list.cards.count;
        struct fabric_card *each = VEC_PUSH(&list.cards, {0});

        if (read_card(entry, each, err) < 0)
            return error_wrap(err, "card %u", index);
        each->card.index = index;
    }
    if (make_configs(&list, policy, overlap, err) < 0)
        return -1;

    VEC_SORT(&list.cards, compare_numbers);
    for (size_t i = 1; i < list.cards.count; i++) {
        const struct card *a = &list.cards.items[i - 1].card, *b = &list.cards.items[i].card;

        if (a->number == b->number)
            return error_set(err, "%s and %s would both be gpu-%u; leave one out", a->uuid, b->uuid,
                             a->number);
    }
    *out = TAKE(list);
    return 0;
}
