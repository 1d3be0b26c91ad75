#include "view/status_text.h"

#include "base/format.h"

#include <sys/param.h>

#define BAR_CELLS_MIN 8
#define BAR_CELLS_MAX 32

char *picture_pod_name(const struct picture *picture, const char *namespace, const char *name)
{
    return streq(namespace, picture->style->home) ? xstrdup(name) : xasprintf("%s/%s", namespace, name);
}

strings picture_holder_names(const struct picture *picture, const struct holder *holder)
{
    strings names = {0};

    JSON_FOREACH(pod, holder->pods)
        VEC_PUSH(&names, picture_pod_name(picture, holder->namespace, json_string_value(pod)));
    if (!names.count) {
        CLEANUP_FREE char *claim = picture_pod_name(picture, holder->namespace, holder->claim);

        strings_add(&names, "claim %s", claim);
    }
    return names;
}

char *format_free(const struct room *room)
{
    CLEANUP_FREE char *memory = format_memory(room->free_mib);
    struct text text = {0};

    if (room->free_mib)
        text_add(&text, "%s", memory);
    if (room->free_shares)
        text_join(&text, "+", "%u share%s", room->free_shares, PLURAL(room->free_shares));
    return text.data ? text.data : xstrdup(room->free_pieces ? "all" : "-");
}

static void measure_card(struct picture *picture, const struct cluster_node *host,
                         const struct cluster_card *card)
{
    CLEANUP(room_clear) struct room room = room_of(card);
    CLEANUP_FREE char *free_room = format_free(&room);
    struct columns *columns = &picture->columns;
    struct totals *totals = &picture->totals;

    columns->card = MAX(columns->card, (int)strlen(card->name));
    columns->free = MAX(columns->free, (int)strlen(free_room));
    VEC_FOREACH(holding, &card->holdings) {
        CLEANUP_FREE char *label = listed_label(holding->offer);
        CLEANUP(strings_clear) strings names = picture_holder_names(picture, holding->holder);

        columns->piece = MAX(columns->piece, (int)strlen(label));
        VEC_FOREACH(name, &names)
            columns->pods = MAX(columns->pods, strlen(*name));
    }
    totals->cards++;
    totals->memory_mib += card->shape->memory_mib;
    if (host_trouble(host))
        return;
    totals->free_mib += room.free_mib;
    totals->largest_mib = MAX(totals->largest_mib, room.largest_mib);
}

size_t columns_before_piece(const struct columns *columns)
{
    return 2 + (size_t)columns->card + 2 + columns->bar + 2 + (size_t)columns->free + 2 +
           (columns->largest ? (size_t)columns->largest + 2 : 0);
}

static bool leaves_for_names(const struct picture *picture, size_t names)
{
    const struct columns *columns = &picture->columns;

    return !picture->style->width || columns_before_piece(columns) + (size_t)columns->piece + 2 +
                                             MIN(MAX(columns->pods, strlen("POD")), names) <=
                                         picture->style->width;
}

/* As the terminal narrows, the bar shrinks to two cells for each eighth, then names are cut, and only then
 * does the rest give way. */
void picture_measure(struct picture *picture)
{
    struct columns *columns = &picture->columns;

    *columns = (struct columns){.card = strlen("CARD"),
                                .free = strlen("FREE"),
                                .largest = strlen("LARGEST"),
                                .piece = strlen("PIECE"),
                                .bar = BAR_CELLS_MAX};
    VEC_FOREACH(host, &picture->snapshot->hosts) {
        size_t before = picture->totals.cards;

        VEC_FOREACH(card, &host->cards)
            if (scope_has_card(picture->scope, host, card))
                measure_card(picture, host, card);
        picture->totals.nodes += picture->totals.cards > before;
    }
    while (columns->bar > 2L * BAR_CELLS_MIN && !leaves_for_names(picture, SIZE_MAX))
        columns->bar -= BAR_CELLS_MIN;
    if (!leaves_for_names(picture, NAME_COLUMNS_MIN))
        columns->bar = BAR_CELLS_MIN;
    if (!leaves_for_names(picture, NAME_COLUMNS_MIN))
        columns->largest = 0;
    columns->terse = !leaves_for_names(picture, NAME_COLUMNS_MIN);
    if (columns->terse)
        columns->piece = strlen("PIECE");
}
