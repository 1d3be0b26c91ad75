#include "view/status_text.h"

#include "base/format.h"

#include <sys/param.h>

#define BAR_CELLS_MIN 8
#define BAR_CELLS_MAX 32

char *status_pod_name(const struct status_page *page, const char *namespace, const char *name)
{
    return streq(namespace, page->style->home) ? xstrdup(name) : xasprintf("%s/%s", namespace, name);
}

strings status_holder_names(const struct status_page *page, const struct fit_holder *holder)
{
    strings names = {0};

    JSON_FOREACH(pod, holder->pods)
        VEC_PUSH(&names, status_pod_name(page, holder->namespace, json_string_value(pod)));
    if (!names.count) {
        CLEANUP_FREE char *claim = status_pod_name(page, holder->namespace, holder->claim);

        strings_add(&names, "claim %s", claim);
    }
    return names;
}

char *format_free(const struct card_layout *layout)
{
    CLEANUP_FREE char *memory = format_memory(layout->free.rated_mib);
    struct text text = {0};

    if (layout->free.rated_mib)
        text_add(&text, "%s", memory);
    if (layout->free.time_sliced_shares)
        text_join(&text, "+", "%u share%s", layout->free.time_sliced_shares,
                  PLURAL(layout->free.time_sliced_shares));
    return text.data ? text.data : xstrdup(layout->free.pieces ? "all" : "-");
}

static void measure_card(struct status_page *page, const struct cluster_node *node,
                         const struct fit_card *card)
{
    CLEANUP(card_layout_clear) struct card_layout layout = card_layout_of(card);
    CLEANUP_FREE char *free_room = format_free(&layout);
    struct columns *columns = &page->columns;

    columns->card = MAX(columns->card, (int)strlen(card->name));
    columns->free = MAX(columns->free, (int)strlen(free_room));
    VEC_FOREACH(hold, &card->holds) {
        CLEANUP_FREE char *label = offer_label(hold->offer);
        CLEANUP(strings_clear) strings names = status_holder_names(page, hold->holder);

        columns->piece = MAX(columns->piece, (int)strlen(label));
        VEC_FOREACH(name, &names)
            columns->pods = MAX(columns->pods, strlen(*name));
    }
    status_totals_add(&page->totals, card, &layout, node_trouble(node) != NULL);
}

size_t columns_before_piece(const struct columns *columns)
{
    return 2 + (size_t)columns->card + 2 + columns->bar + 2 + (size_t)columns->free + 2 +
           (columns->largest ? (size_t)columns->largest + 2 : 0);
}

static bool leaves_for_names(const struct status_page *page, size_t names)
{
    const struct columns *columns = &page->columns;

    return !page->style->width || columns_before_piece(columns) + (size_t)columns->piece + 2 +
                                          MIN(MAX(columns->pods, strlen("POD")), names) <=
                                      page->style->width;
}

/* As the terminal narrows, the bar shrinks to two cells for each eighth, then names are cut, and only then
 * do the other columns shrink or go. */
void status_measure(struct status_page *page)
{
    struct columns *columns = &page->columns;

    *columns = (struct columns){.card = strlen("CARD"),
                                .free = strlen("FREE"),
                                .largest = strlen("LARGEST"),
                                .piece = strlen("PIECE"),
                                .bar = BAR_CELLS_MAX};
    VEC_FOREACH(node, &page->snapshot->nodes) {
        size_t before = page->totals.cards;

        VEC_FOREACH(card, &node->gpus.cards)
            if (scope_has_card(page->scope, node, card))
                measure_card(page, node, card);
        page->totals.nodes += page->totals.cards > before;
    }
    while (columns->bar > 2L * BAR_CELLS_MIN && !leaves_for_names(page, SIZE_MAX))
        columns->bar -= BAR_CELLS_MIN;
    if (!leaves_for_names(page, NAME_COLUMNS_MIN))
        columns->bar = BAR_CELLS_MIN;
    if (!leaves_for_names(page, NAME_COLUMNS_MIN))
        columns->largest = 0;
    columns->terse = !leaves_for_names(page, NAME_COLUMNS_MIN);
    if (columns->terse)
        columns->piece = strlen("PIECE");
}
