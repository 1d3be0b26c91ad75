/* A fingerprint is text that stays the same for as long as some files do not change. */
#pragma once

#include "base/text.h"

/* Adds the file's identity and time of change, or that it is missing. */
void fingerprint_add_file(struct text *fingerprint, const char *path);
