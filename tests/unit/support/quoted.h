/* JSON that is easy to write in a C string. */
#pragma once

#include "base/json.h"

/* Parses formatted text in which ' stands for ". Fails the test if it is not JSON. */
json_t *quoted(const char *format, ...) PRINTF(1, 2);

/* Fails unless `actual` equals the value of that text. */
void assert_json(const json_t *actual, const char *expected);
