/* Scrapes. The cards are measured only when one asks, and one that is slow to answer is left out. */
#pragma once

#include "node/daemon.h"

struct metrics;

/* `page` is in Prometheus's text format. */
typedef void scraped_fn(const char *page, void *context);

struct metrics *metrics_new(struct node *node, scraped_fn *scraped, void *context);
/* Its calls to the cards and the API server stay open, so the loop must not run again. Takes NULL. */
void metrics_free(struct metrics *metrics);

/* `scraped` runs from the loop within two seconds, once for all who have asked by then. */
void metrics_scrape(struct metrics *metrics);
