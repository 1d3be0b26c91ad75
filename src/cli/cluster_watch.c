#include "cli/cluster_watch.h"

#include "core/cluster/trimmed_objects.h"

#include <sys/param.h>

#define LEAST_PAUSE_MS 100
#define PAUSE_PER_WORK 10

void lookout_wake(void *lookout)
{
    struct lookout *self = lookout;

    timer_set_by(self->timer, self->pause_ms);
}

static void look(void *context)
{
    struct lookout *lookout = context;
    CLEANUP(rolls_clear) struct rolls rolls = {0};
    int64_t start = now_ms();

    for (size_t i = 0; i < ROLL_COUNT; i++) {
        if (!lookout->informers[i])
            continue;
        if (!informer_objects(lookout->informers[i]))
            return;
        rolls.of[i].items = digests_in_order(informer_objects(lookout->informers[i]));
    }

    CLEANUP(fleet_clear) struct fleet fleet = rolls_to_fleet(&rolls);

    lookout->look(&fleet, lookout->context);
    lookout->pause_ms = MAX(LEAST_PAUSE_MS, PAUSE_PER_WORK * (now_ms() - start));
}

/* An informer would try for ever, so a first small request finds out what is allowed. */
static void try_list(const struct session *session, struct gathering *list)
{
    CLEANUP_FREE char *path = xasprintf("%.*s?limit=1", (int)strcspn(list->path, "?"), list->path);

    kube_call_now(session->kube, KUBE_GET, path, NULL, NULL, &list->failure);
}

int lookout_open(struct lookout *lookout, const struct session *session, struct rolls *rolls,
                 struct error *err)
{
    lookout->timer = timer_new(session->loop, look, lookout);
    for (enum roll roll = 0; roll < ROLL_COUNT; roll++) {
        if (rolls->of[roll].path)
            try_list(session, &rolls->of[roll]);
        if (roll <= ROLL_CLAIMS && rolls_check(rolls, roll, err) < 0)
            return -1;
    }
    for (size_t i = 0; i < ROLL_COUNT; i++) {
        const struct gathering *list = &rolls->of[i];
        const struct informer_handlers handlers = {
            .keep = list->keep, .changed = lookout_wake, .context = lookout};

        if (list->path && !list->failure.message)
            lookout->informers[i] = informer_new(session->kube, list->path, &handlers);
    }
    return 0;
}

void lookout_close(struct lookout *lookout)
{
    for (size_t i = 0; i < ROLL_COUNT; i++)
        informer_free(TAKE(lookout->informers[i]));
    timer_free(TAKE(lookout->timer));
}
