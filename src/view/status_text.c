#include "view/status_text.h"

#include "base/format.h"
#include "view/bar.h"

#include <sys/param.h>

#define WAITING_SHOWN 5

#define PAINT(picture, ...) text_paint(&(picture)->text, (picture)->style->colour, __VA_ARGS__)

/* Cuts out the middle, since the names of a workload's pods differ only at the end. */
static char *shorten(const struct picture *picture, const char *text, size_t used)
{
    const char *mark = picture->style->ascii ? "~" : "…";
    size_t width = picture->style->width, length = strlen(text);
    size_t room = width > used ? width - used : 1, tail = MIN((room - 1) / 2, 8);

    if (!width || length <= room)
        return xstrdup(text);
    return xasprintf("%.*s%s%s", (int)(room - 1 - tail), text, mark, text + length - tail);
}

static void end_line(struct picture *picture, const char *paint, const char *text, size_t used)
{
    CLEANUP_FREE char *fitted = shorten(picture, text, used);

    PAINT(picture, paint, "%s", fitted);
    text_add(&picture->text, "\n");
}

static char *format_largest(const struct room *room)
{
    return room->largest_mib ? format_memory(room->largest_mib) : xstrdup("-");
}

static void draw_figures(struct picture *picture, const char *paint, const char *free_room,
                         const char *largest)
{
    PAINT(picture, paint, "  %*s", picture->columns.free, free_room);
    if (picture->columns.largest)
        PAINT(picture, paint, "  %*s", picture->columns.largest, largest);
}

static void draw_column_names(struct picture *picture)
{
    const struct columns *columns = &picture->columns;

    PAINT(picture, PAINT_DIM, "  %-*s  %*s", columns->card, "CARD", (int)columns->bar, "");
    draw_figures(picture, PAINT_DIM, "FREE", "LARGEST");
    if (columns->pods)
        PAINT(picture, PAINT_DIM, "  %*s  POD", -columns->piece, "PIECE");
    text_add(&picture->text, "\n");
}

/* The first entry goes on the bar's own line. */
static void start_entry(struct picture *picture, size_t *entries)
{
    text_add(&picture->text, "%*s", (*entries)++ ? (int)columns_before_piece(&picture->columns) : 2, "");
}

static void draw_pieces(struct picture *picture, const struct room *room, size_t *entries)
{
    const struct columns *columns = &picture->columns;
    size_t position = 0;

    VEC_FOREACH(stretch, &room->stretches) {
        if (!stretch->holder)
            continue;

        CLEANUP_FREE char *label = listed_label(stretch->offer);
        CLEANUP(strings_clear) strings names = picture_holder_names(picture, stretch->holder);

        if (columns->terse)
            label[MIN(strcspn(label, " "), (size_t)columns->piece)] = '\0';
        VEC_FOREACH(name, &names) {
            start_entry(picture, entries);
            if (name == names.items)
                PAINT(picture, paint_of_piece(position), "%-*s  ", columns->piece, label);
            else
                PAINT(picture, paint_of_piece(position), "%*s  ", columns->piece, "and");
            end_line(picture, NULL, *name, columns_before_piece(columns) + (size_t)columns->piece + 2);
        }
        position++;
    }
}

static void draw_card(struct picture *picture, const struct cluster_card *card)
{
    CLEANUP(room_clear) struct room room = room_of(card);
    CLEANUP_FREE char *free_room = format_free(&room), *largest = format_largest(&room);
    const char *detail;
    enum health health = health_of(card, &detail);
    size_t entries = 0;

    text_add(&picture->text, "  %-*s  ", picture->columns.card, card->name);
    bar_draw(&picture->text, &room, picture->columns.bar, picture->style->colour, picture->style->ascii);
    draw_figures(picture, NULL, free_room, largest);
    if (health != HEALTH_OK) {
        CLEANUP_FREE char *note = xasprintf(
            "%s%s%s", health == HEALTH_CLOSED && room.free_pieces ? "partly closed" : health_words[health],
            detail ? ": " : "", detail ? detail : "");

        start_entry(picture, &entries);
        end_line(picture, health == HEALTH_UNHEALTHY ? PAINT_RED : PAINT_YELLOW, note,
                 columns_before_piece(&picture->columns));
    }
    draw_pieces(picture, &room, &entries);
    if (!entries)
        text_add(&picture->text, "\n");
}

/* Heads the run of like cards that starts at `first`, and gives the card after it. */
static const struct cluster_card *draw_heading(struct picture *picture, const struct cluster_node *host,
                                               const struct cluster_card *first)
{
    const struct cluster_card *card = first, *end = host->cards.items + host->cards.count;
    const char *trouble = host_trouble(host), *detail;
    size_t count = 0, unhealthy = 0;

    for (; card < end && streq(card->product, first->product); card++)
        if (scope_has_card(picture->scope, host, card)) {
            count++;
            unhealthy += health_of(card, &detail) == HEALTH_UNHEALTHY;
        }

    CLEANUP_FREE char *state = trouble     ? xstrdup(trouble)
                               : unhealthy ? xasprintf("%zu unhealthy", unhealthy)
                                           : xstrdup("healthy");
    CLEANUP_FREE char *number = xasprintf("%zu", count);
    size_t used = strlen("  ") + strlen(number) + strlen(" x , ") + strlen(state);
    CLEANUP_FREE char *name =
        shorten(picture, host->name, used + MIN(strlen(first->product), NAME_COLUMNS_MIN));
    CLEANUP_FREE char *product = shorten(picture, first->product, used + strlen(name));

    PAINT(picture, PAINT_BOLD, "%s", name);
    text_add(&picture->text, "  %s %s %s, ", number, picture->style->ascii ? "x" : "×", product);
    PAINT(picture, unhealthy ? PAINT_RED : trouble ? PAINT_YELLOW : PAINT_GREEN, "%s", state);
    text_add(&picture->text, "\n");
    return card;
}

static void draw_host(struct picture *picture, const struct cluster_node *host)
{
    const struct cluster_card *run_end = host->cards.items;

    VEC_FOREACH(card, &host->cards) {
        if (!scope_has_card(picture->scope, host, card))
            continue;
        if (card >= run_end) {
            bool first = !picture->text.length;

            text_add(&picture->text, "%s", first ? "" : "\n");
            run_end = draw_heading(picture, host, card);
            if (first)
                draw_column_names(picture);
        }
        draw_card(picture, card);
    }
}

static void draw_totals(struct picture *picture)
{
    const struct totals *totals = &picture->totals;
    CLEANUP_FREE char *free_room = format_memory(totals->free_mib), *all = format_memory(totals->memory_mib);
    CLEANUP_FREE char *largest = format_memory(totals->largest_mib);
    CLEANUP(text_clear) struct text line = {0};

    text_add(&line, "%zu card%s on %zu node%s", totals->cards, PLURAL(totals->cards), totals->nodes,
             PLURAL(totals->nodes));
    if (totals->memory_mib)
        text_add(&line, ": %s of %s free", free_room, all);
    if (totals->largest_mib)
        text_add(&line, ", and up to %s in one piece", largest);
    text_add(&line, ".");
    text_add(&picture->text, "\n");
    text_add_wrapped(&picture->text, line.data, 0, picture->style->width);
}

static void draw_waiting(struct picture *picture)
{
    CLEANUP(strings_clear) strings pods = {0};

    JSON_FOREACH(pod, picture->snapshot->objects.waiting_pods) {
        CLEANUP_FREE char *ask = scope_waiting_ask(picture->scope, pod);
        CLEANUP_FREE char *name = ask ? picture_pod_name(picture, json_string_at(pod, "metadata.namespace"),
                                                         json_string_at(pod, "metadata.name"))
                                      : NULL;

        if (ask)
            strings_add(&pods, "%s (%s)", name, ask);
    }
    if (!pods.count)
        return;

    CLEANUP_FREE char *list = format_list(&pods, WAITING_SHOWN);
    CLEANUP_FREE char *line = xasprintf("Waiting: %s. See \"gpucarve why POD\".", list);
    text_add_wrapped(&picture->text, line, 0, picture->style->width);
}

char *status_draw(const struct snapshot *snapshot, const struct status_scope *scope,
                  const struct status_style *style)
{
    struct picture picture = {.snapshot = snapshot, .scope = scope, .style = style};

    picture_measure(&picture);
    VEC_FOREACH(host, &snapshot->hosts)
        draw_host(&picture, host);
    if (picture.totals.cards)
        draw_totals(&picture);
    else
        text_add_wrapped(&picture.text,
                         scope->namespace && snapshot_card_count(snapshot)
                             ? "No pod of that namespace holds a GPU."
                             : "No card is offered. If there should be one, run \"gpucarve doctor\".",
                         0, style->width);
    draw_waiting(&picture);
    return text_take(&picture.text);
}
