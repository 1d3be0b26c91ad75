#include "gpu/xid_events.h"

#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <unistd.h>

#define WAIT_MS 60000
#define PAUSE_AFTER_FAILURE_S 1

struct watched {
    nvml_device handle;
    char *uuid; /* kept here, as a card that has left the bus cannot be asked */
};

struct xid_events {
    xid_fn *report;
    void *context;
    int pipe[2]; /* of nvml_event, from the thread to the loop */
    struct event *readable;

    pthread_mutex_t cards_lock;
    VEC(struct watched) cards;

    pthread_mutex_t set_lock;
    nvml_event_set set;
};

static void *run_thread(void *context)
{
    const struct xid_events *xids = context;

    for (;;) {
        /* The older call fills in a shorter structure, without the slice. */
        nvml_event event = {.gpu_instance = UINT_MAX};
        unsigned status = nvml.EventSetWait_v2 ? NVML(EventSetWait_v2, xids->set, &event, WAIT_MS)
                                               : NVML(EventSetWait, xids->set, &event, WAIT_MS);

        if (status == NV_SUCCESS && event.type == NV_EVENT_TYPE_XID &&
            TEMP_FAILURE_RETRY(write(xids->pipe[1], &event, sizeof(event))) < 0)
            abort();
        /* A lost card fails the wait, perhaps every time. Discovery finds which it is. */
        if (status != NV_SUCCESS && status != NV_ERROR_TIMEOUT)
            sleep(PAUSE_AFTER_FAILURE_S);
    }
    return NULL;
}

static struct watched *find_card(const struct xid_events *xids, nvml_device handle)
{
    VEC_FOREACH(card, &xids->cards)
        if (card->handle == handle)
            return card;
    return NULL;
}

static void on_readable(evutil_socket_t fd, UNUSED short what, void *context)
{
    struct xid_events *xids = context;
    nvml_event event;

    if (read(fd, &event, sizeof(event)) != sizeof(event))
        return;
    pthread_mutex_lock(&xids->cards_lock);

    const struct watched *card = find_card(xids, event.device);

    if (card)
        xids->report(json_build("{s:o, s:I, s:i}", "uuid", json_from_text(card->uuid), "xid",
                                (json_int_t)event.data, "slice",
                                event.gpu_instance == UINT_MAX ? -1 : (int)event.gpu_instance),
                     xids->context);
    pthread_mutex_unlock(&xids->cards_lock);
}

struct xid_events *xid_events_new(struct event_base *loop, xid_fn *report, void *context)
{
    struct xid_events *xids =
        NEW(struct xid_events, .report = report, .context = context, .cards_lock = PTHREAD_MUTEX_INITIALIZER,
            .set_lock = PTHREAD_MUTEX_INITIALIZER);

    if (pipe2(xids->pipe, O_CLOEXEC) < 0)
        abort();
    xids->readable = allocated(event_new(loop, xids->pipe[0], EV_READ | EV_PERSIST, on_readable, xids));
    event_add(xids->readable, NULL);
    return xids;
}

/* The first card makes the set and starts the thread. Returns as NVML_MAYBE does. */
static int ensure_set(struct xid_events *xids, struct error *err)
{
    pthread_t thread;
    int result = 1;

    pthread_mutex_lock(&xids->set_lock);
    if (!xids->set && (result = NVML_MAYBE(err, EventSetCreate, &xids->set)) > 0 &&
        pthread_create(&thread, NULL, run_thread, xids) != 0)
        abort();
    pthread_mutex_unlock(&xids->set_lock);
    return result;
}

static void remember(struct xid_events *xids, nvml_device handle, const char *uuid)
{
    pthread_mutex_lock(&xids->cards_lock);

    struct watched *card = find_card(xids, handle);

    if (!card)
        card = VEC_PUSH(&xids->cards, {.handle = handle});
    replace_string(&card->uuid, uuid);
    pthread_mutex_unlock(&xids->cards_lock);
}

int xid_events_watch(struct xid_events *xids, nvml_device handle, const char *uuid, struct error *err)
{
    unsigned long long types = 0;
    int result = NVML_MAYBE(err, DeviceGetSupportedEventTypes, handle, &types);

    if (result > 0 && (types & NV_EVENT_TYPE_XID) && (result = ensure_set(xids, err)) > 0) {
        remember(xids, handle, uuid);
        result = NVML_MAYBE(err, DeviceRegisterEvents, handle, NV_EVENT_TYPE_XID, xids->set);
    }
    return result < 0 ? -1 : 0;
}
