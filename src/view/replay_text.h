/* The table of `gpucarve replay`. */
#pragma once

#include "base/json.h"

/* `report` is from replay_report. Each line starts with `indent`. */
char *replay_table(const json_t *report, const char *indent);
