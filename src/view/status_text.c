#include "view/status_text.h"

#include "base/format.h"
#include "view/bar.h"

#include <sys/param.h>

#define WAITING_SHOWN 5

#define PAINT(page, ...) text_paint(&(page)->text, (page)->style->colour, __VA_ARGS__)

/* Cuts out the middle, since the names of a workload's pods differ only at the end. */
static char *shorten(const struct status_page *page, const char *text, size_t used)
{
    const char *mark = page->style->ascii ? "~" : "…";
    size_t width = page->style->width, length = strlen(text);
    size_t room = width > used ? width - used : 1, tail = MIN((room - 1) / 2, 8);

    if (!width || length <= room)
        return xstrdup(text);
    return xasprintf("%.*s%s%s", (int)(room - 1 - tail), text, mark, text + length - tail);
}

static void end_line(struct status_page *page, const char *paint, const char *text, size_t used)
{
    CLEANUP_FREE char *fitted = shorten(page, text, used);

    PAINT(page, paint, "%s", fitted);
    text_add(&page->text, "\n");
}

static char *format_largest(const struct card_layout *layout)
{
    return layout->free.largest_request_mib ? format_memory(layout->free.largest_request_mib) : xstrdup("-");
}

static void draw_figures(struct status_page *page, const char *paint, const char *free_room,
                         const char *largest)
{
    PAINT(page, paint, "  %*s", page->columns.free, free_room);
    if (page->columns.largest)
        PAINT(page, paint, "  %*s", page->columns.largest, largest);
}

static void draw_column_names(struct status_page *page)
{
    const struct columns *columns = &page->columns;

    PAINT(page, PAINT_DIM, "  %-*s  %*s", columns->card, "CARD", (int)columns->bar, "");
    draw_figures(page, PAINT_DIM, "FREE", "LARGEST");
    if (columns->pods)
        PAINT(page, PAINT_DIM, "  %*s  POD", -columns->piece, "PIECE");
    text_add(&page->text, "\n");
}

/* The first entry goes on the bar's own line. */
static void start_entry(struct status_page *page, size_t *entries)
{
    text_add(&page->text, "%*s", (*entries)++ ? (int)columns_before_piece(&page->columns) : 2, "");
}

static void draw_pieces(struct status_page *page, const struct card_layout *layout, size_t *entries)
{
    const struct columns *columns = &page->columns;
    size_t position = 0;

    VEC_FOREACH(segment, &layout->segments) {
        if (!segment->holder)
            continue;

        CLEANUP_FREE char *label = offer_label(segment->offer);
        CLEANUP(strings_clear) strings names = status_holder_names(page, segment->holder);

        if (columns->terse)
            label[MIN(strcspn(label, " "), (size_t)columns->piece)] = '\0';
        VEC_FOREACH(name, &names) {
            start_entry(page, entries);
            if (name == names.items)
                PAINT(page, paint_of_piece(position), "%-*s  ", columns->piece, label);
            else
                PAINT(page, paint_of_piece(position), "%*s  ", columns->piece, "and");
            end_line(page, NULL, *name, columns_before_piece(columns) + (size_t)columns->piece + 2);
        }
        position++;
    }
}

static void draw_card(struct status_page *page, const struct fit_card *card)
{
    CLEANUP(card_layout_clear) struct card_layout layout = card_layout_of(card);
    CLEANUP_FREE char *free_room = format_free(&layout), *largest = format_largest(&layout);
    const char *detail;
    enum health health = health_of(card, &detail);
    size_t entries = 0;

    text_add(&page->text, "  %-*s  ", page->columns.card, card->name);
    bar_draw(&page->text, &layout, page->columns.bar, page->style->colour, page->style->ascii);
    draw_figures(page, NULL, free_room, largest);
    if (health != HEALTH_OK) {
        CLEANUP_FREE char *note = xasprintf(
            "%s%s%s", health == HEALTH_CLOSED && layout.free.pieces ? "partly closed" : health_words[health],
            detail ? ": " : "", detail ? detail : "");

        start_entry(page, &entries);
        end_line(page, health == HEALTH_UNHEALTHY ? PAINT_RED : PAINT_YELLOW, note,
                 columns_before_piece(&page->columns));
    }
    draw_pieces(page, &layout, &entries);
    if (!entries)
        text_add(&page->text, "\n");
}

/* Draws the heading for the cards of one model that start at `first`, and gives the card after them. */
static const struct fit_card *draw_heading(struct status_page *page, const struct cluster_node *node,
                                           const struct fit_card *first)
{
    const struct fit_card *card = first, *end = node->gpus.cards.items + node->gpus.cards.count;
    const char *trouble = node_trouble(node), *detail;
    size_t count = 0, unhealthy = 0;

    for (; card < end && streq(card->product, first->product); card++)
        if (scope_has_card(page->scope, node, card)) {
            count++;
            unhealthy += health_of(card, &detail) == HEALTH_UNHEALTHY;
        }

    CLEANUP_FREE char *state = trouble     ? xstrdup(trouble)
                               : unhealthy ? xasprintf("%zu unhealthy", unhealthy)
                                           : xstrdup("healthy");
    CLEANUP_FREE char *number = xasprintf("%zu", count);
    size_t used = strlen("  ") + strlen(number) + strlen(" x , ") + strlen(state);
    CLEANUP_FREE char *name = shorten(page, node->name, used + MIN(strlen(first->product), NAME_COLUMNS_MIN));
    CLEANUP_FREE char *product = shorten(page, first->product, used + strlen(name));

    PAINT(page, PAINT_BOLD, "%s", name);
    text_add(&page->text, "  %s %s %s, ", number, page->style->ascii ? "x" : "×", product);
    PAINT(page, unhealthy ? PAINT_RED : trouble ? PAINT_YELLOW : PAINT_GREEN, "%s", state);
    text_add(&page->text, "\n");
    return card;
}

static void draw_node(struct status_page *page, const struct cluster_node *node)
{
    const struct fit_card *run_end = node->gpus.cards.items;

    VEC_FOREACH(card, &node->gpus.cards) {
        if (!scope_has_card(page->scope, node, card))
            continue;
        if (card >= run_end) {
            bool first = !page->text.length;

            text_add(&page->text, "%s", first ? "" : "\n");
            run_end = draw_heading(page, node, card);
            if (first)
                draw_column_names(page);
        }
        draw_card(page, card);
    }
}

static void draw_totals(struct status_page *page)
{
    CLEANUP_FREE char *line = status_totals_describe(&page->totals);

    text_add(&page->text, "\n");
    text_add_wrapped(&page->text, line, 0, page->style->width);
}

static void draw_limits(struct status_page *page)
{
    size_t shares[2] = {0};

    VEC_FOREACH(node, &page->snapshot->nodes)
        VEC_FOREACH(card, &node->gpus.cards)
            VEC_FOREACH(hold, &card->holds)
                if (hold->offer->sharing == SHARING_MPS && scope_has_card(page->scope, node, card))
                    shares[hold->offer->limits_container]++;

    CLEANUP_FREE char *line = xasprintf("Memory limits of MPS shares: %zu by container, %zu by process.",
                                        shares[true], shares[false]);

    if (shares[true])
        text_add_wrapped(&page->text, line, 0, page->style->width);
}

static void draw_waiting(struct status_page *page)
{
    CLEANUP(strings_clear) strings pods = {0};

    JSON_FOREACH(pod, page->snapshot->objects.waiting_pods) {
        CLEANUP_FREE char *words = scope_waiting_requests(page->scope, pod);
        CLEANUP_FREE char *name = words ? status_pod_name(page, json_string_at(pod, "metadata.namespace"),
                                                          json_string_at(pod, "metadata.name"))
                                        : NULL;

        if (words)
            strings_add(&pods, "%s (%s)", name, words);
    }
    if (!pods.count)
        return;

    CLEANUP_FREE char *list = format_list(&pods, WAITING_SHOWN);
    CLEANUP_FREE char *line = xasprintf("Waiting: %s. See \"gpucarve why POD\".", list);
    text_add_wrapped(&page->text, line, 0, page->style->width);
}

char *status_draw(const struct snapshot *snapshot, const struct status_scope *scope,
                  const struct status_style *style)
{
    struct status_page page = {.snapshot = snapshot, .scope = scope, .style = style};

    status_measure(&page);
    VEC_FOREACH(node, &snapshot->nodes)
        draw_node(&page, node);
    if (page.totals.cards)
        draw_totals(&page);
    else
        text_add_wrapped(&page.text,
                         scope->namespace && snapshot_card_count(snapshot)
                             ? "No pod of that namespace holds a GPU."
                             : "No card is offered. If there should be one, run \"gpucarve doctor\".",
                         0, style->width);
    draw_limits(&page);
    draw_waiting(&page);
    return text_take(&page.text);
}
