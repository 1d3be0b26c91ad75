/* Questions about a Pod object that several layers ask. */
#pragma once

#include "base/json.h"

/* Whether its phase is Succeeded or Failed. False for NULL. */
bool pod_has_ended(const json_t *pod);
