/* The channel between gpucarve's processes. The input is tried as requests, and as replies to open calls. */
#include "base/channel.h"
#include "core/card/card.h"
#include "support/fuzz.h"

#include <sys/socket.h>
#include <unistd.h>

#define CALLS 3

struct side {
    bool closed;
    unsigned answers;
};

static void on_request(struct channel *channel, json_t *request, UNUSED void *side)
{
    ERROR(refusal);

    if (json_string_at(request, "verb"))
        error_format(&refusal, 1, "%.5s", json_string_at(request, "verb"));
    channel_send(channel, channel_reply(request, NULL, &refusal));
}

static void on_reply(json_t *reply, const struct error *failure, void *context)
{
    struct side *side = context;
    struct card card = card_from_json(json_at(reply, "card"));

    REQUIRE(!reply != !failure && !side->closed);
    side->answers++;
    card_clear(&card);
}

static void on_closed(UNUSED struct channel *channel, void *context)
{
    struct side *side = context;

    side->closed = true;
}

static void try_side(struct event_base *loop, bool serving, const uint8_t *data, size_t size)
{
    struct side side = {0};
    int ends[2];

    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);

    struct channel *channel =
        channel_new(loop, ends[0], &(struct channel_handlers){serving ? on_request : NULL, on_closed, &side});

    for (int i = 0; i < CALLS && !serving; i++)
        channel_call(channel, json_object(), 60000, on_reply, &side);
    converse(loop, ends[1], data, size);
    close(ends[1]);
    while (!side.closed)
        event_base_loop(loop, EVLOOP_ONCE);
    REQUIRE(side.answers == (serving ? 0 : CALLS));
    channel_free(channel);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(loop_freep) struct event_base *loop = loop_new();

    try_side(loop, true, data, size);
    try_side(loop, false, data, size);
    return 0;
}
