/* Builds the text of the host's spec from the driver's files and the cards. */
#pragma once

#include "core/card/card.h"
#include "gpu/driver_search.h"

struct spec_source {
    struct driver_root root;
    const char *hook; /* as for cdi_spec_new */
    unsigned gpudirect;
};

/* driver_files_find, after loading nvidia-uvm if that is missing. */
int spec_find_files(const struct spec_source *source, const char *version, struct driver_files *out,
                    struct error *err);

/* Adds a line to `problems` for each card that had to be left out. */
char *spec_render(const struct spec_source *source, const struct inventory *inventory,
                  const struct driver_files *files, strings *problems);
/* Looks at the cards first, and blocks meanwhile. Problems are logged. */
int spec_generate(const struct spec_source *source, char **out, struct error *err);
