/* A pod's choice of card, as CEL over a device's attributes.
 *
 * Each function joins one condition to `cel` with "&&", or fails and leaves it as it was. The user's text is
 * either parsed and written anew, or stands escaped in a string literal, so it cannot change what is around
 * it.
 */
#pragma once

#include "base/error.h"
#include "base/text.h"

/* Globs as in core/card/product_glob.h. */
int card_selector_add_product(struct text *cel, const char *globs, struct error *err);

/* Comparisons such as ">460" or ">=535.104, <570", all of which must hold. Each looks at as many parts of the
 * version as it gives. */
int card_selector_add_driver_version(struct text *cel, const char *comparisons, struct error *err);

/* Cards' UUIDs, with commas between them. A slice or a share matches the UUID of its card. A "!"
 * excludes, as it does in globs. */
int card_selector_add_uuids(struct text *cel, const char *uuids, struct error *err);

/* What the scheduler will make of the last two, for text that they have accepted. */
bool card_selector_allows_driver(const char *comparisons, const char *version);
bool card_selector_allows_uuid(const char *uuids, const char *uuid);
