/* Evaluates the CEL that people write in device selectors. It knows the common part of the language, and says
 * so when an expression goes beyond that:
 *
 *   literals and lists, ! && || == != < <= > >= in, a.b, a["b"], has(), cel.bind(), quantity(), semver()
 *   compareTo, isGreaterThan, isLessThan, lowerAscii, upperAscii, startsWith, endsWith, contains, matches */
#pragma once

#include "base/json.h"

enum cel_result {
    CEL_FALSE,
    CEL_TRUE,
    CEL_UNKNOWN, /* the expression is beyond this evaluator, or would fail */
};

/* In `variables`, a member that is null is known to be absent, and one that is missing is unknown. A quantity
 * is a JSON real, and a version is what cel_version gives. */
enum cel_result cel_evaluate(const char *expression, json_t *variables);
/* NULL unless `text` is two or three numbers with dots between them. */
json_t *cel_version(const char *text);
