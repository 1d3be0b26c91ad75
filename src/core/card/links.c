#include "core/card/links.h"

#include <sys/param.h>

bool links_any(const struct card_links *links)
{
    return links->to_switch || links->peers.count;
}

void links_remember(struct card_links *links, const struct card_links *earlier)
{
    if (links_any(links))
        return;
    links->to_switch = earlier->to_switch;
    VEC_FOREACH(peer, &earlier->peers)
        VEC_PUSH(&links->peers, xstrdup(*peer));
}

static bool names_as_peer(const struct card *card, const struct card *other)
{
    return other->pci_bus_id && strings_contain(&card->links.peers, other->pci_bus_id);
}

/* All the NVSwitches of a node form one fabric. */
static bool are_joined(const struct card *a, const struct card *b)
{
    if (a->nvlink == NVLINK_FAILED || b->nvlink == NVLINK_FAILED)
        return false;
    return (a->links.to_switch && b->links.to_switch) || names_as_peer(a, b) || names_as_peer(b, a);
}

int64_t links_group(const struct card *card, const struct card *const *cards, size_t count)
{
    CLEANUP_FREE bool *seen = xcalloc(count + 1, sizeof(*seen));
    VEC(const struct card *) reached = {0};
    int64_t lowest = -1;

    VEC_PUSH(&reached, card);
    for (size_t next = 0; next < reached.count; next++)
        for (size_t i = 0; i < count; i++)
            if (!seen[i] && cards[i] != card && are_joined(reached.items[next], cards[i])) {
                seen[i] = true;
                VEC_PUSH(&reached, cards[i]);
                lowest = MIN(lowest < 0 ? card->number : lowest, cards[i]->number);
            }
    VEC_FREE(&reached);
    return lowest;
}
