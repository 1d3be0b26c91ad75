/* Errors. A function that fails returns below zero and fills in a `struct error`; callers add what they were
 * doing. The message says what was wrong and where, and a second, indented line may say what to do. */
#pragma once

#include "base/memory.h"

struct error {
    char *message; /* NULL while nothing has failed */
    int code;      /* errno, an HTTP status or an NVML code, where the failing function says so; else 0 */
};

/* Declares an empty error that is released with its scope. */
#define ERROR(name) CLEANUP(error_clear) struct error name = {0}

/* Each of these evaluates to -1, so that a failure is one statement. As macros they let the compiler see
 * it. */
#define error_set(err, ...) (error_format((err), 0, __VA_ARGS__), -1)
#define error_code(err, code, ...) (error_format((err), (code), __VA_ARGS__), -1)
/* Adds ": " and the text for errno, which becomes the code. */
#define error_errno(err, ...) (error_format_errno((err), __VA_ARGS__), -1)
/* Puts "context: " in front of the message, and keeps the code. */
#define error_wrap(err, ...) (error_prefix((err), __VA_ARGS__), -1)
/* Adds the line that says what to do. */
#define error_hint(err, ...) (error_suffix((err), __VA_ARGS__), -1)

void error_format(struct error *err, int code, const char *format, ...) PRINTF(3, 4);
void error_format_errno(struct error *err, const char *format, ...) PRINTF(2, 3);
void error_prefix(struct error *err, const char *format, ...) PRINTF(2, 3);
void error_suffix(struct error *err, const char *format, ...) PRINTF(2, 3);
void error_clear(struct error *err);
