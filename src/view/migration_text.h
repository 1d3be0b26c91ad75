/* The text of `gpucarve migrate`. */
#pragma once

#include "base/json.h"

/* `report` is its JSON, as docs/migration.md describes it. A `width` of 0 is no limit. */
char *migration_text(const json_t *report, size_t width);
