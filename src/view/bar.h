/* Draws a card as a bar, and colours text for a terminal. */
#pragma once

#include "view/card_layout.h"

/* Parameters of ANSI's "select graphic rendition". */
#define PAINT_BOLD "1"
#define PAINT_DIM "2"
#define PAINT_RED "1;31"
#define PAINT_GREEN "32"
#define PAINT_YELLOW "33"

/* With `colour` off, or NULL for `paint`, it adds the text alone. */
void text_paint(struct text *text, bool colour, const char *paint, const char *format, ...) PRINTF(4, 5);

/* The colour of a card's nth piece, which is never that of the one before. */
const char *paint_of_piece(size_t position);

/* Adds exactly `cells` columns. Slices are drawn at their placements, so the gaps between them show. */
void bar_draw(struct text *text, const struct card_layout *layout, size_t cells, bool colour, bool ascii);
