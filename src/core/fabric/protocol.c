#include "core/fabric/protocol.h"

/* Nine digits. */
#define FIRST_NUMBER 100000000U
#define NUMBERS 900000000U

static const char *const want_words[] = {"nothing", "serve", "release", NULL};
static const char *const presence_words[] = {"absent", "found", "ready", "unusable", "released", NULL};

const struct field fabric_order_fields[] = {
    FIELD_ENUM(struct fabric_order, want, "want", want_words),
    FIELD(struct fabric_order, turn, "turn"),
    FIELD_STRUCT(struct fabric_order, config, "plan", card_config_fields),
    FIELD(struct fabric_order, offers, "offers"),
    FIELD(struct fabric_order, memory_mib, "memoryMiB"),
    FIELD(struct fabric_order, hold_ms, "holdMs"),
    {0},
};

const struct field fabric_report_fields[] = {
    FIELD(struct fabric_report, turn, "turn"),
    FIELD_ENUM(struct fabric_report, presence, "state", presence_words),
    FIELD(struct fabric_report, busy, "busy"),
    FIELD(struct fabric_report, why, "why"),
    {0},
};

void fabric_order_clear(struct fabric_order *order)
{
    fields_clear(fabric_order_fields, order);
}

void fabric_report_clear(struct fabric_report *report)
{
    fields_clear(fabric_report_fields, report);
}

json_t *fabric_parse(const char *text)
{
    json_auto_t *json = text ? json_loads(text, 0, NULL) : NULL;

    return json_is_object(json) ? json_incref(json) : NULL;
}

/* FNV-1a. Allocated claims hold names that are derived from it, so it must never change. */
unsigned fabric_number(const char *uuid)
{
    uint64_t hash = 0xcbf29ce484222325;

    for (const char *c = uuid; *c; c++)
        hash = (hash ^ (unsigned char)*c) * 0x100000001b3;
    return FIRST_NUMBER + (unsigned)(hash % NUMBERS);
}

bool card_is_fabric(const struct card *card)
{
    return card->number >= FIRST_NUMBER;
}

char *pool_of_offer(const char *node, const char *offer)
{
    const char *digits = offer ? after_prefix(offer, "gpu-") : NULL;
    unsigned long number = digits ? strtoul(digits, NULL, 10) : 0;

    return number >= FIRST_NUMBER ? xasprintf(FABRIC_POOL_PREFIX "gpu-%lu", number) : xstrdup(node);
}

char *fabric_digest(const struct offers *offers)
{
    json_auto_t *names = json_object();

    VEC_FOREACH(offer, &offers->list)
        json_object_set_new(names, offer->name, json_true());

    json_auto_t *digest = json_digest(names);

    return xstrdup(json_string_value(digest));
}
