/* The report of `gpucarve doctor`: what each check found, and how to fix it. docs/status.md lists the
 * checks. */
#pragma once

#include "base/json.h"

enum level {
    LEVEL_OK,
    LEVEL_SKIPPED, /* it could not be checked from here */
    LEVEL_WARNING,
    LEVEL_PROBLEM,
};

struct doctor_finding {
    const char *check;
    enum level level;
    char *message, *hint; /* printable; `hint` may be NULL */
};

typedef VEC(struct doctor_finding) report;

void report_add(report *findings, const char *check, enum level level, const char *format, ...) PRINTF(4, 5);
/* Sets the hint of the last finding. */
void report_hint(report *findings, const char *format, ...) PRINTF(2, 3);
/* Adds a finding of LEVEL_OK, unless the check has a finding already. */
void report_pass(report *findings, const char *check, const char *message);
void report_clear(report *findings);

bool report_has(const report *findings, const char *check);
size_t report_count(const report *findings, enum level level);
char *report_draw(const report *findings, size_t width, bool colour);
json_t *report_to_json(const report *findings);
