/* The API server's /version. */
#pragma once

#include "base/json.h"

/* The minor version whose APIs and feature gates apply, or 0 if the reply gives none. During an upgrade, a
 * newer API server may emulate an older one. */
unsigned kube_minor_version(const json_t *version);
