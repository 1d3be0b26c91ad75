/* Takes the reading for a scrape. The cards are measured only then, and a card that is slow to answer is left
 * out. */
#pragma once

#include "node/metrics/reading.h"

struct metrics;

typedef void scraped_fn(const struct reading *reading, void *context);

struct metrics *metrics_new(const struct metrics_sources *sources, scraped_fn *scraped, void *context);
/* Its calls to the cards and the API server stay open, so the loop must not run again. Takes NULL. */
void metrics_free(struct metrics *metrics);

/* `scraped` runs from the loop within two seconds, once for all who have asked by then. */
void metrics_scrape(struct metrics *metrics);
