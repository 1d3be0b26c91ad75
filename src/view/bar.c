#include "view/bar.h"

#include <sys/param.h>

enum ink {
    INK_NONE, /* closed, or stranded between pieces */
    INK_FREE,
    INK_HARDWARE,
    INK_MPS,
    INK_TIME_SLICING,
    INK_GAP, /* separates one piece from the next */
};

/* All are in code page 437, and so in every monospaced font. */
static const char *const glyphs[][2] = {
    [INK_NONE] = {"·", "."}, [INK_FREE] = {"░", "-"},         [INK_HARDWARE] = {"█", "#"},
    [INK_MPS] = {"▓", "="},  [INK_TIME_SLICING] = {"▒", "+"}, [INK_GAP] = {" ", " "},
};

static const enum ink inks[] = {
    [SHARING_NONE] = INK_HARDWARE, [SHARING_MPS] = INK_MPS, [SHARING_TIME_SLICING] = INK_TIME_SLICING};

struct cell {
    enum ink ink;
    const char *paint;
};

void text_paint(struct text *text, bool colour, const char *paint, const char *format, ...)
{
    va_list args;

    if (colour && paint)
        text_add(text, "\033[%sm", paint);
    va_start(args, format);
    text_vadd(text, format, args);
    va_end(args);
    if (colour && paint)
        text_add(text, "\033[m");
}

const char *paint_of_piece(size_t position)
{
    static const char *const paints[] = {"36", "35", "32", "34", "33"};

    return paints[position % COUNT_OF(paints)];
}

static size_t cell_at(uint64_t ppm, size_t cells)
{
    return MIN((ppm * cells + WHOLE_PPM / 2) / WHOLE_PPM, cells);
}

/* A piece that is too small for a cell of its own still gets one, which may be taken from free room. */
static void fill(struct cell *row, size_t cells, const struct card_layout *layout)
{
    uint64_t at_ppm = 0;
    size_t position = 0;

    VEC_FOREACH(segment, &layout->segments) {
        const struct offer *offer = segment->offer;
        uint64_t from_ppm = MAX(at_ppm, segment->at_ppm);
        size_t from = cell_at(from_ppm, cells), to = cell_at(at_ppm = from_ppm + segment->part_ppm, cells);
        struct cell cell = {INK_FREE, PAINT_DIM};

        if (segment->holder) {
            cell = (struct cell){inks[offer->sharing], paint_of_piece(position++)};
            to = MIN(MAX(to, from + 1), cells);
        }
        for (size_t i = from; i < to; i++)
            if (row[i].ink == INK_NONE || segment->holder)
                row[i] = cell;
        if (segment->holder && to > from + 1 && to < cells)
            row[to - 1].ink = INK_GAP;
    }
}

void bar_draw(struct text *text, const struct card_layout *layout, size_t cells, bool colour, bool ascii)
{
    CLEANUP_FREE struct cell *row = xcalloc(cells, sizeof(*row));

    fill(row, cells, layout);
    for (size_t i = 0; i < cells;) {
        CLEANUP(text_clear) struct text run = {0};
        const char *paint = row[i].paint;

        do
            text_add(&run, "%s", glyphs[row[i].ink][ascii]);
        while (++i < cells && row[i].paint == paint);
        text_paint(text, colour, paint ? paint : PAINT_DIM, "%s", run.data);
    }
}
