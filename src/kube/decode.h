/* Turns the API server's answers into JSON values. No object that the API server has stored makes it fail. */
#pragma once

#include "base/json.h"

/* The last objects that the log has named, so that one which changes often is named once. Starts zeroed. */
struct decoder {
    strings reported;
};

void decoder_clear(struct decoder *decoder);

/* Logs each object that has a value which cannot be read; base/json_salvage.h says what becomes of that
 * value. It fails, with EMSGSIZE as the code, for a page of several very large objects. */
int decoder_parse(struct decoder *decoder, const char *data, size_t length, json_t **out, struct error *err);
