/* Puts requests into words, for the webhook's warnings, `status` and `why`. */
#pragma once

#include "core/fit/pod.h"

/* "5Gi", or "30% of a card's compute". */
char *format_size(const struct size *size);
/* "8 pieces of 40Gi and a whole card", or "2 of nvidia.com/mig-1g.10gb". It is empty for a pod with none. */
char *format_requests(const struct fit_pod *pod);
