/* The API's names and paths for each kind of object that the controller reads or writes. */
#pragma once

#include "core/reconcile/cached_objects.h"

/* Such as "pods". */
const char *resource_plural(enum api_kind kind);
/* With NULL for `name` it is the collection: that of the whole cluster if `namespace` is NULL too. */
char *resource_path(enum api_kind kind, const char *namespace, const char *name);
