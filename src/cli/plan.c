#include "cli/command.h"

#include "base/quantity.h"
#include "cli/preview.h"
#include "core/fit/free.h"
#include "core/offer/memory_limit.h"
#include "core/policy/labels.h"

#include <stdio.h>

static struct preview_options options;
static const char *api = "dra", *output = "text";

static json_t *count_resources(const struct card_preview *cards, size_t count)
{
    json_t *resources = json_object();

    for (size_t i = 0; i < count; i++)
        preview_count(&cards[i], resources);
    return resources;
}

static json_t *offer_to_json(const struct card *card, const struct offer *offer)
{
    return json_build("{s:s, s:s, s:I, s:s*, s:s*, s:s*, s:s}", "name", offer->name, "isolation",
                      offer_isolation(offer), "memoryMiB", (json_int_t)offer->memory_mib, "resourceName",
                      offer->resource_name, "profile", offer->profile ? offer->profile->name : NULL, "closed",
                      offer->closed, "memoryLimit",
                      memory_limit_words[offer_memory_limit(card, offer, true)]);
}

static json_t *card_preview_to_json(const struct card_preview *card)
{
    json_t *json = card_to_json(card->card), *offers = json_array();

    VEC_FOREACH(offer, &card->offers.list)
        json_array_append_new(offers, offer_to_json(card->card, offer));
    json_object_update_new(
        json, json_build("{s:o, s:o, s:o, s:o, s:o}", "decidedBy", json_from_text(card->reason), "plan",
                         card_config_to_json(card->config), "notes", json_from_strings(&card->notes),
                         "resources", count_resources(card, 1), "offers", offers));
    return json;
}

static void print_json(const struct preview *preview)
{
    const struct inventory *inventory = &preview->inventory;
    json_t *cards = json_array();

    VEC_FOREACH(card, &preview->cards)
        json_array_append_new(cards, card_preview_to_json(card));

    json_auto_t *json =
        json_build("{s:o, s:o, s:o, s:o, s:o?, s:i}", "resources",
                   count_resources(preview->cards.items, preview->cards.count), "labels",
                   labels_make(inventory, &preview->decisions.card_configs, preview->machine), "cards", cards,
                   "warnings", json_from_strings(&preview->decisions.warnings), "driverVersion",
                   json_from_text(inventory->driver_version), "cudaVersion", (int)inventory->cuda_version);
    json_dumpf(json, stdout, JSON_INDENT(2) | JSON_SORT_KEYS);
    putchar('\n');
}

/* What an offer is, in words. Offers that are alike get the same words. */
static char *describe_offer(const struct offer *offer)
{
    CLEANUP_FREE char *memory = quantity_from_mib(offer->memory_mib);
    struct text text = {0};

    if (offer->sharing != SHARING_NONE)
        text_add(&text, "%s share of ", offer->sharing == SHARING_MPS ? "MPS" : "time-sliced");
    if (offer->profile)
        text_add(&text, "slice %s", offer->profile->name);
    else
        text_add(&text, offer->sharing == SHARING_NONE ? "whole card" : "the card");
    if (offer->memory_mib && offer->sharing != SHARING_TIME_SLICING)
        text_add(&text, ", %s usable", memory);
    if (offer->resource_name)
        text_add(&text, ", as %s", offer->resource_name);
    return text_take(&text);
}

static void describe_offers(const struct offers *offers, struct text *text)
{
    CLEANUP(fit_card_clear) struct fit_card card = fit_card_of(offers);
    CLEANUP(strings_clear) strings described = {0};

    if (!offers->list.count)
        text_add(text, "  nothing is offered\n");
    VEC_FOREACH(offer, &offers->list) {
        CLEANUP_FREE char *description = describe_offer(offer);

        if (offer->shares > 1 || offer->closed || strings_contain(&described, description))
            continue;
        text_add(text, "  %4u x %s\n", fit_count_like(&card, offer), description);
        VEC_PUSH(&described, TAKE(description));
    }
}

static void describe_limits(const struct card_preview *preview, struct text *text)
{
    bool found[LIMIT_NONE + 1] = {false};

    VEC_FOREACH(offer, &preview->offers.list)
        found[offer_memory_limit(preview->card, offer, true)] = true;
    if (found[LIMIT_CONTAINER])
        text_add(text, "  memory limit of an MPS share: for the whole container\n");
    if (found[LIMIT_PROCESS])
        text_add(text, "  memory limit of an MPS share: for each process\n");
}

static char *describe_card(const struct card_preview *preview)
{
    static const char *const layouts[] = {
        [LAYOUT_WHOLE] = "",
        [LAYOUT_ON_DEMAND] = ", cut on demand",
        [LAYOUT_FIXED] = ", in a fixed layout",
        [LAYOUT_KEPT] = ", with the slices that it has",
    };
    const char *product = preview->card->product;
    CLEANUP_FREE char *reason = one_line(preview->reason);
    struct text text = {0};

    text_add(&text, "%s%s\n  decided by: %s\n", product ? product : "unknown model",
             layouts[preview->config->layout], reason);
    VEC_FOREACH(note, &preview->notes)
        text_add(&text, "  note: %s\n", *note);
    describe_offers(&preview->offers, &text);
    describe_limits(preview, &text);
    return text_take(&text);
}

/* Cards that are alike are described once. */
static void print_cards(const struct preview *preview)
{
    json_auto_t *indexes = json_object(); /* by description, in the order of the cards */
    const char *description;
    json_t *list;

    VEC_FOREACH(card, &preview->cards) {
        CLEANUP_FREE char *its = describe_card(card);
        json_t *alike = json_object_get(indexes, its);

        json_object_set_new_nocheck(indexes, its,
                                    json_sprintf("%s%s%u", alike ? json_string_value(alike) : "",
                                                 alike ? ", " : "", card->card->index));
    }
    json_object_foreach(indexes, description, list)
        printf("%sGPU %s: %s\n", strchr(json_string_value(list), ',') ? "Each of " : "",
               json_string_value(list), description);
}

static void print_text(const struct preview *preview)
{
    json_auto_t *resources = count_resources(preview->cards.items, preview->cards.count);
    const char *name;
    json_t *count;

    print_cards(preview);
    puts(json_object_size(resources) ? "The most of each resource at once:" : "The node offers nothing.");
    json_object_foreach(resources, name, count)
        printf("  %4" JSON_INTEGER_FORMAT " %s\n", json_integer_value(count), name);
}

static int run(UNUSED const strings *operands, struct error *err)
{
    CLEANUP(preview_clear) struct preview preview = {0};

    options.device_plugin = streq(api, "device-plugin");
    if (preview_make(&options, &preview, err) < 0)
        return -1;
    VEC_FOREACH(warning, &preview.decisions.warnings)
        fprintf(stderr, "warning: %s\n", *warning);
    if (streq(output, "json"))
        print_json(&preview);
    else
        print_text(&preview);
    return 0;
}

const struct command plan_command = {
    .name = "plan",
    .summary = "Show what a node would offer under a policy, and change nothing",
    .examples = "  gpucarve plan --policy policy.yaml\n"
                "  gpucarve plan --gpus h100-80gb:8,l4:2 --policy policy.yaml -o json\n"
                "  gpucarve plan --gpus h100-80gb:8 --mig-config all-balanced --api device-plugin\n",
    .options =
        (const struct cli_option[]){
            {"driver-root", "DIR", "Where the driver is installed (default: /)",
             .text = &options.driver_root},
            {"gpus", "MODEL:N,...", "Plan for these cards, in place of this machine's",
             .text = &options.gpus},
            {"driver-version", "V", "Plan as if the driver had this version",
             .text = &options.driver_version},
            {"policy", "FILE", "gpucarve's, the device plugin's or mig-parted's", .text = &options.policy},
            {"key", "KEY", "The file to read, if the policy is a ConfigMap of several",
             .text = &options.policy_key},
            {"mig-config", "NAME", "As the node label nvidia.com/mig.config", .text = &options.mig_config},
            {"mig-file", "FILE", "The file of mig-parted that holds that config", .text = &options.mig_file},
            {"api", "API", "dra or device-plugin", .text = &api,
             .choices = (const char *const[]){"dra", "device-plugin", NULL}},
            {"output", "FORMAT", "text or json", .text = &output, .letter = 'o',
             .choices = (const char *const[]){"text", "json", NULL}},
            {0},
        },
    .run = run,
};
