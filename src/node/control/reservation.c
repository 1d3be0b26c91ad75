#include "node/control/reservation.h"

#include "core/api/reservation.h"

#include <sys/param.h>
#include <time.h>

/* The clock may be set meanwhile. */
#define RECHECK_S 60

void reservation_update(struct node_state *node, const struct node_object *object)
{
    json_auto_t *reservation = annotation_object(node_object_annotation(object, KEY_RESERVED));
    json_int_t until = json_integer_at(reservation, "until"), now = time(NULL);

    strings_clear(&node->reserved);
    if (until <= now)
        return;
    node->reserved = json_to_strings(json_at(reservation, "devices"));
    trigger_within(node->env->reconcile, 1000 * MIN(until - now, RECHECK_S));
}
