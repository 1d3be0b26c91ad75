#include "base/csv_table.h"

#include <csv.h>
#include <ctype.h>

struct reader {
    json_t *columns; /* NULL until the first row has ended */
    json_t *fields;  /* of the row being read */
    json_t *rows;
    json_int_t row_number;
    json_int_t uneven_row; /* the first with another number of fields than the columns, or 0 */
};

static void on_field(void *data, size_t length, void *context)
{
    struct reader *reader = context;
    CLEANUP_FREE char *text = xstrndup(data ? data : "", length);

    for (char *at = text; !reader->columns && *at; at++)
        *at = (char)tolower((unsigned char)*at);
    json_array_append_new(reader->fields, json_from_text(text));
}

static void on_row_end(UNUSED int terminator, void *context)
{
    struct reader *reader = context;
    json_auto_t *fields = reader->fields, *row = json_build("{s:I}", "#row", ++reader->row_number);
    bool blank = true;

    reader->fields = json_array();
    JSON_FOREACH(field, fields) {
        blank &= !json_string_length(field);
        json_object_set(row, json_string_value(json_array_get(reader->columns, field_index)), field);
    }
    if (blank)
        return;
    if (!reader->columns) {
        reader->columns = TAKE(fields);
        return;
    }
    if (json_array_size(fields) != json_array_size(reader->columns) && !reader->uneven_row)
        reader->uneven_row = reader->row_number;
    json_array_append(reader->rows, row);
}

static int is_blank(unsigned char c)
{
    return c == ' ';
}

int csv_table_parse(const char *data, size_t length, json_t **out, struct error *err)
{
    struct reader reader = {.fields = json_array(), .rows = json_array()};
    char delimiter = data[strcspn(data, ",;\t")];
    struct csv_parser parser;

    csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI);
    csv_set_delim(&parser, delimiter ? (unsigned char)delimiter : ',');
    csv_set_space_func(&parser, is_blank);

    bool parsed = csv_parse(&parser, data, length, on_field, on_row_end, &reader) == length &&
                  csv_fini(&parser, on_field, on_row_end, &reader) == 0;
    json_auto_t *columns = reader.columns, *rows = reader.rows;

    csv_free(&parser);
    json_decref(reader.fields);
    if (!parsed)
        return error_set(err, "row %" JSON_INTEGER_FORMAT " has a stray or unclosed quote",
                         reader.row_number + 1);
    if (reader.uneven_row)
        return error_set(err, "row %" JSON_INTEGER_FORMAT " does not have the %zu fields of the first",
                         reader.uneven_row, json_array_size(columns));
    *out = TAKE(rows);
    return 0;
}
