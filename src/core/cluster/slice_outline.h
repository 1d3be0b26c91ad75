/* Lets a reader do without most of a cluster's ResourceSlices, which are large and nearly all alike.
 *
 * A node daemon puts an outline of each in an annotation: its pool, its cards' UUIDs, and its "shape", a
 * digest of all else that trim_resource_slice keeps. The reader lists only metadata, and reads one
 * ResourceSlice of each shape in full. */
#pragma once

#include "base/json.h"

/* Sets the annotation. The name and the spec must be final. */
void slice_outline_annotate(json_t *resource_slice);
bool slice_outline_is_present(const json_t *resource_slice);

/* Reads only the metadata, and gives {"name", "shape", "pool", "generation", "uuids"}. It gives only the name
 * if there is no outline, or if it may be untrue: it was copied from another object, or a second client has
 * written to this one. */
json_t *trim_slice_outline(json_t *resource_slice);

/* The shape of a trimmed ResourceSlice, as a JSON string. */
json_t *slice_shape(json_t *trimmed);
/* The trimmed ResourceSlice that `outline` stands for, from a trimmed one of its shape. */
json_t *slice_from_outline(const json_t *outline, json_t *model);
