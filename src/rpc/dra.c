#include "rpc/dra.h"

#include "dra.pb-c.h"
#include "registration.pb-c.h"
#include "rpc/server.h"

#include <sys/queue.h>
#include <time.h>

/* The kubelet calls a device's health unknown after 30 s of silence. */
#define HEALTH_INTERVAL_MS 10000
/* A call holds the claims of one pod, and each costs a request to the API server. */
#define CLAIM_LIMIT 256

struct device_health {
    char *pool, *name;
    bool healthy;
};

struct dra_server {
    char *driver, *endpoint;
    struct dra_handlers handlers;
    struct grpc_server *plugin, *registrar;
    LIST_HEAD(, batch) batches;
    VEC(struct device_health) health;
    struct timer *health_timer;
};

struct item {
    struct dra_claim claim; /* the first member, so that a pointer to it is one to the item */
    struct batch *batch;
    Dra__Answer answer;
};

/* The claims of one call. */
struct batch {
    LIST_ENTRY(batch) entry;
    struct grpc_call *call;
    bool preparing;
    size_t count, awaited;
    struct item items[];
};

static void batch_free(struct batch *batch)
{
    LIST_REMOVE(batch, entry);
    for (size_t i = 0; i < batch->count; i++)
        free(batch->items[i].answer.result.data);
    free(batch);
}

static void count_down(struct batch *batch)
{
    if (--batch->awaited)
        return;

    CLEANUP_FREE Dra__Answer **answers = xcalloc(batch->count + 1, sizeof(Dra__Answer *));
    Dra__Reply reply = DRA__REPLY__INIT;

    for (size_t i = 0; i < batch->count; i++)
        answers[i] = &batch->items[i].answer;
    reply.answers = answers;
    reply.n_answers = batch->count;
    grpc_reply(batch->call, &reply.base);
    batch_free(batch);
}

static void answer(struct dra_claim *claim, Dra__Device **devices, size_t count, char *error)
{
    struct item *item = (struct item *)claim;
    Dra__Prepared prepared = DRA__PREPARED__INIT;
    Dra__Unprepared unprepared = DRA__UNPREPARED__INIT;

    prepared.devices = devices;
    prepared.n_devices = count;
    prepared.error = unprepared.error = error;
    item->answer.result = message_pack(item->batch->preparing ? &prepared.base : &unprepared.base);
    count_down(item->batch);
}

void dra_succeed(struct dra_claim *claim, const struct dra_device *devices, size_t count)
{
    CLEANUP_FREE Dra__Device *messages = xcalloc(count + 1, sizeof(*messages));
    CLEANUP_FREE Dra__Device **pointers = xcalloc(count + 1, sizeof(Dra__Device *));

    for (size_t i = 0; i < count; i++) {
        Dra__Device *message = pointers[i] = &messages[i];

        dra__device__init(message);
        message->requests = (char **)&devices[i].request;
        message->n_requests = devices[i].request != NULL;
        message->pool = (char *)devices[i].pool;
        message->name = (char *)devices[i].name;
        message->cdi_ids = (char **)&devices[i].cdi_id;
        message->n_cdi_ids = devices[i].cdi_id != NULL;
    }
    answer(claim, pointers, count, NULL);
}

void dra_fail(struct dra_claim *claim, const char *message)
{
    /* The kubelet takes an empty error for success. */
    CLEANUP_FREE char *text = message_text(message && *message ? message : "it failed");

    answer(claim, NULL, 0, text);
}

static void start_batch(struct dra_server *server, struct grpc_call *call, const Dra__Request *request,
                        bool preparing)
{
    if (request->n_claims > CLAIM_LIMIT) {
        CLEANUP_FREE char *refusal = xasprintf("a call may name at most %d claims", CLAIM_LIMIT);

        grpc_fail(call, GRPC_RESOURCE_EXHAUSTED, refusal);
        return;
    }

    struct batch *batch = xcalloc(1, sizeof(*batch) + request->n_claims * sizeof(struct item));

    batch->call = call;
    batch->preparing = preparing;
    batch->count = request->n_claims;
    batch->awaited = batch->count + 1; /* one more for this loop, so that the batch outlives it */
    LIST_INSERT_HEAD(&server->batches, batch, entry);
    for (size_t i = 0; i < batch->count; i++) {
        const Dra__Claim *claim = request->claims[i];
        struct item *item = &batch->items[i];

        *item = (struct item){{claim->namespace_name, claim->name, claim->uid}, batch, DRA__ANSWER__INIT};
        item->answer.uid = claim->uid;
        (preparing ? server->handlers.prepare : server->handlers.unprepare)(&item->claim,
                                                                            server->handlers.context);
    }
    count_down(batch);
}

static void on_prepare(struct grpc_call *call, const void *request, void *server)
{
    start_batch(server, call, request, true);
}

static void on_unprepare(struct grpc_call *call, const void *request, void *server)
{
    start_batch(server, call, request, false);
}

static void publish_health(void *context)
{
    struct dra_server *server = context;
    size_t count = server->health.count;
    CLEANUP_FREE Dra__DeviceName *names = xcalloc(count + 1, sizeof(*names));
    CLEANUP_FREE Dra__DeviceHealth *entries = xcalloc(count + 1, sizeof(*entries));
    CLEANUP_FREE Dra__DeviceHealth **pointers = xcalloc(count + 1, sizeof(Dra__DeviceHealth *));
    Dra__HealthReport report = DRA__HEALTH_REPORT__INIT;

    for (size_t i = 0; i < count; i++) {
        const struct device_health *device = &server->health.items[i];

        dra__device_name__init(&names[i]);
        names[i].pool = device->pool;
        names[i].name = device->name;
        dra__device_health__init(pointers[i] = &entries[i]);
        entries[i].device = &names[i];
        entries[i].health = device->healthy ? DRA__HEALTH__HEALTHY : DRA__HEALTH__UNHEALTHY;
        entries[i].unix_time = time(NULL);
    }
    report.devices = pointers;
    report.n_devices = count;
    grpc_publish(server->plugin, &report.base);
    timer_set(server->health_timer, HEALTH_INTERVAL_MS);
}

static void device_health_clear(struct device_health *device)
{
    free(device->pool);
    free(device->name);
}

void dra_report_health(struct dra_server *server, const struct dra_health *devices, size_t count)
{
    VEC_CLEAR(&server->health, device_health_clear);
    for (size_t i = 0; i < count; i++)
        VEC_PUSH(&server->health, {xstrdup(devices[i].pool), xstrdup(devices[i].name), devices[i].healthy});
    publish_health(server);
}

static void on_get_info(struct grpc_call *call, UNUSED const void *request, void *context)
{
    static const char *services[] = {"v1.DRAPlugin", "v1alpha1.DRAResourceHealth"};
    struct dra_server *server = context;
    Registration__Info info = REGISTRATION__INFO__INIT;

    info.type = (char *)"DRAPlugin";
    info.name = server->driver;
    info.endpoint = server->endpoint;
    info.services = (char **)services;
    info.n_services = COUNT_OF(services);
    grpc_reply(call, &info.base);
}

static void on_verdict(struct grpc_call *call, const void *request, void *context)
{
    const Registration__Status *status = request;
    struct dra_server *server = context;

    server->handlers.registered(status->registered ? NULL : status->error, server->handlers.context);
    grpc_reply(call, NULL);
}

static const struct grpc_method plugin_methods[] = {
    {"/k8s.io.kubelet.pkg.apis.dra.v1.DRAPlugin/NodePrepareResources", &dra__request__descriptor, on_prepare},
    {"/k8s.io.kubelet.pkg.apis.dra.v1.DRAPlugin/NodeUnprepareResources", &dra__request__descriptor,
     on_unprepare},
    {"/v1alpha1.DRAResourceHealth/NodeWatchResources", NULL, NULL},
    {0},
};

static const struct grpc_method registrar_methods[] = {
    {"/pluginregistration.Registration/GetInfo", NULL, on_get_info},
    {"/pluginregistration.Registration/NotifyRegistrationStatus", &registration__status__descriptor,
     on_verdict},
    {0},
};

int dra_server_new(struct event_base *loop, const char *kubelet_dir, const char *driver,
                   const struct dra_handlers *handlers, struct dra_server **out, struct error *err)
{
    CLEANUP_FREE char *registrar_path = xasprintf("%s/plugins_registry/%s-reg.sock", kubelet_dir, driver);
    struct dra_server *server = NEW(struct dra_server, .driver = xstrdup(driver), .handlers = *handlers,
                                    .endpoint = xasprintf("%s/plugins/%s/dra.sock", kubelet_dir, driver));

    server->health_timer = timer_new(loop, publish_health, server);
    /* The registrar comes second, because the kubelet dials the plugin as soon as it sees it. */
    if (grpc_server_new(loop, server->endpoint, plugin_methods, server, &server->plugin, err) < 0 ||
        grpc_server_new(loop, registrar_path, registrar_methods, server, &server->registrar, err) < 0) {
        dra_server_free(server);
        return error_wrap(err, "cannot serve the kubelet");
    }
    *out = server;
    return 0;
}

void dra_server_free(struct dra_server *server)
{
    if (!server)
        return;
    grpc_server_free(server->registrar);
    grpc_server_free(server->plugin);
    while (!LIST_EMPTY(&server->batches))
        batch_free(LIST_FIRST(&server->batches));
    VEC_CLEAR(&server->health, device_health_clear);
    timer_free(server->health_timer);
    free(server->endpoint);
    free(server->driver);
    free(server);
}
