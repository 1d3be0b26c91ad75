/* Reads a CSV file whose first line names the columns. */
#pragma once

#include "base/json.h"

/* An array with an object for each row: its text by column name in lower case, and its position in the file
 * under "#row". It takes what spreadsheets save: quotes, any line ends, blank lines, and semicolons or tabs
 * in place of commas. */
int csv_table_parse(const char *data, size_t length, json_t **out, struct error *err);
