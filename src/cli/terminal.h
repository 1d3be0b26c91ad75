/* What standard output can show. */
#pragma once

#include "base/json.h"

struct terminal {
    bool interactive; /* it is a terminal, and understands escape codes */
    bool colour, ascii;
    size_t width, height; /* 0 if there is no limit */
};

/* Takes account of NO_COLOR, TERM, COLUMNS and the locale. */
struct terminal terminal_inspect(void);

/* In ASCII alone, so that no text in it is an escape code. */
void print_json(const json_t *json, bool one_line);
