#include "rpc/device_plugin.h"

#include "device_plugin.pb-c.h"
#include "rpc/client.h"
#include "rpc/server.h"

#include <sys/param.h>
#include <sys/queue.h>

#define CHECK_INTERVAL_MS 500
#define LONGEST_RETRY_MS 5000
/* The kubelet dials back, for up to 10 s, before it answers. */
#define REGISTER_DEADLINE_MS 15000
/* How long it may then take to start watching. */
#define WATCH_GRACE_MS 5000

struct device_plugin {
    struct event_base *loop;
    char *resource, *socket_name, *kubelet_socket;
    struct device_plugin_handlers handlers;
    struct grpc_server *server;
    LIST_HEAD(, batch) batches;
    struct timer *check;
    struct grpc_request *registering;
    int64_t register_at;
    unsigned refusals;
    char *last_refusal;
};

struct item {
    struct plugin_allocation allocation; /* the first member, so that a pointer to it is one to the item */
    struct batch *batch;
    ProtobufCBinaryData result;
};

/* The containers of one call. */
struct batch {
    LIST_ENTRY(batch) entry;
    struct grpc_call *call;
    bool starting; /* the reply has no fields */
    struct text failures;
    size_t count, awaited;
    struct item items[];
};

static void batch_free(struct batch *batch)
{
    LIST_REMOVE(batch, entry);
    for (size_t i = 0; i < batch->count; i++)
        free(batch->items[i].result.data);
    text_clear(&batch->failures);
    free(batch);
}

static void count_down(struct batch *batch)
{
    if (--batch->awaited)
        return;

    CLEANUP_FREE ProtobufCBinaryData *results = xcalloc(batch->count + 1, sizeof(*results));
    Plugin__Allocation reply = PLUGIN__ALLOCATION__INIT;

    for (size_t i = 0; i < batch->count; i++)
        results[i] = batch->items[i].result;
    reply.containers = results;
    reply.n_containers = batch->count;
    if (batch->failures.data)
        grpc_fail(batch->call, GRPC_UNKNOWN, batch->failures.data);
    else
        grpc_reply(batch->call, batch->starting ? NULL : &reply.base);
    batch_free(batch);
}

void device_plugin_succeed(struct plugin_allocation *allocation, const strings *cdi_ids,
                           const strings *environment)
{
    struct item *item = (struct item *)allocation;
    CLEANUP_FREE Plugin__CdiDevice *devices = xcalloc(cdi_ids->count + 1, sizeof(*devices));
    CLEANUP_FREE Plugin__CdiDevice **device_list = xcalloc(cdi_ids->count + 1, sizeof(Plugin__CdiDevice *));
    CLEANUP_FREE Plugin__Variable *variables = xcalloc(environment->count + 1, sizeof(*variables));
    CLEANUP_FREE Plugin__Variable **variable_list =
        xcalloc(environment->count + 1, sizeof(Plugin__Variable *));
    CLEANUP(strings_clear) strings settings = {0};
    Plugin__Container container = PLUGIN__CONTAINER__INIT;

    for (size_t i = 0; i < cdi_ids->count; i++) {
        plugin__cdi_device__init(device_list[i] = &devices[i]);
        devices[i].id = cdi_ids->items[i];
    }
    for (size_t i = 0; i < environment->count; i++) {
        plugin__variable__init(variable_list[i] = &variables[i]);
        variables[i].value = *VEC_PUSH(&settings, message_text(environment->items[i]));
        variables[i].name = strsep(&variables[i].value, "=");
    }
    container.cdi_devices = device_list;
    container.n_cdi_devices = cdi_ids->count;
    container.environment = variable_list;
    container.n_environment = environment->count;
    item->result = message_pack(&container.base);
    count_down(item->batch);
}

void device_plugin_fail(struct plugin_allocation *allocation, const char *message)
{
    struct item *item = (struct item *)allocation;
    CLEANUP_FREE char *text = message_text(message && *message ? message : "it failed");

    text_join(&item->batch->failures, "; ", "%s", text);
    count_down(item->batch);
}

void device_plugin_proceed(struct plugin_allocation *allocation)
{
    count_down(((struct item *)allocation)->batch);
}

static void on_start(struct grpc_call *call, const void *request, void *context)
{
    const Plugin__Ids *container = request;
    struct device_plugin *plugin = context;
    struct batch *batch = xcalloc(1, sizeof(*batch) + sizeof(struct item));

    batch->call = call;
    batch->starting = true;
    batch->count = batch->awaited = 1;
    batch->items[0] = (struct item){.allocation.ids = {container->ids, container->n_ids}, .batch = batch};
    LIST_INSERT_HEAD(&plugin->batches, batch, entry);
    plugin->handlers.start(&batch->items[0].allocation, plugin->handlers.context);
}

static void on_allocate(struct grpc_call *call, const void *request, void *context)
{
    const Plugin__Selection *selection = request;
    struct device_plugin *plugin = context;
    struct batch *batch = xcalloc(1, sizeof(*batch) + selection->n_containers * sizeof(struct item));

    batch->call = call;
    batch->count = selection->n_containers;
    batch->awaited = batch->count + 1; /* one more for this loop, so that the batch outlives it */
    LIST_INSERT_HEAD(&plugin->batches, batch, entry);
    for (size_t i = 0; i < batch->count; i++) {
        const Plugin__Ids *container = selection->containers[i];

        batch->items[i] = (struct item){.allocation.ids = {container->ids, container->n_ids}, .batch = batch};
        plugin->handlers.allocate(&batch->items[i].allocation, plugin->handlers.context);
    }
    count_down(batch);
}

static void on_prefer(struct grpc_call *call, const void *request, void *context)
{
    const Plugin__PreferenceRequest *question = request;
    struct device_plugin *plugin = context;
    size_t count = question->n_containers;
    CLEANUP_FREE strings *preferred = xcalloc(count + 1, sizeof(*preferred));
    CLEANUP_FREE Plugin__Ids *containers = xcalloc(count + 1, sizeof(*containers));
    CLEANUP_FREE Plugin__Ids **pointers = xcalloc(count + 1, sizeof(Plugin__Ids *));
    Plugin__Selection reply = PLUGIN__SELECTION__INIT;

    for (size_t i = 0; i < count; i++) {
        const Plugin__Choice *asked = question->containers[i];
        struct plugin_choice choice = {
            .available = {asked->available, asked->n_available},
            .required = {asked->required, asked->n_required},
            .count = MIN((size_t)MAX(asked->count, 0), asked->n_available + asked->n_required),
        };

        plugin->handlers.prefer(&choice, &preferred[i], plugin->handlers.context);
        plugin__ids__init(pointers[i] = &containers[i]);
        containers[i].ids = preferred[i].items;
        containers[i].n_ids = preferred[i].count;
    }
    reply.containers = pointers;
    reply.n_containers = count;
    grpc_reply(call, &reply.base);
    for (size_t i = 0; i < count; i++)
        strings_clear(&preferred[i]);
}

void device_plugin_list(struct device_plugin *plugin, const struct plugin_device *devices, size_t count)
{
    CLEANUP_FREE struct entry {
        Plugin__Device device;
        Plugin__Topology topology;
        Plugin__NumaNode node, *nodes[1];
    } *entries = xcalloc(count + 1, sizeof(*entries));
    CLEANUP_FREE Plugin__Device **pointers = xcalloc(count + 1, sizeof(Plugin__Device *));
    Plugin__DeviceList list = PLUGIN__DEVICE_LIST__INIT;

    for (size_t i = 0; i < count; i++) {
        struct entry *entry = &entries[i];

        *entry = (struct entry){
            PLUGIN__DEVICE__INIT, PLUGIN__TOPOLOGY__INIT, PLUGIN__NUMA_NODE__INIT, {&entry->node}};
        entry->node.id = devices[i].numa_node;
        entry->topology.nodes = entry->nodes;
        entry->topology.n_nodes = 1;
        entry->device.id = (char *)devices[i].id;
        entry->device.health = (char *)(devices[i].healthy ? "Healthy" : "Unhealthy");
        entry->device.topology = devices[i].numa_node < 0 ? NULL : &entry->topology;
        pointers[i] = &entry->device;
    }
    list.devices = pointers;
    list.n_devices = count;
    grpc_publish(plugin->server, &list.base);
}

static Plugin__Options our_options(void)
{
    Plugin__Options options = PLUGIN__OPTIONS__INIT;

    options.hears_of_starts = options.has_preferences = true;
    return options;
}

static void on_get_options(struct grpc_call *call, UNUSED const void *request, UNUSED void *plugin)
{
    Plugin__Options options = our_options();

    grpc_reply(call, &options.base);
}

static void on_verdict(UNUSED const void *reply, const struct error *failure, void *context)
{
    struct device_plugin *plugin = context;
    const char *refusal = failure ? failure->message : NULL;
    bool news = !refusal || !streq(refusal, plugin->last_refusal);

    plugin->registering = NULL;
    plugin->refusals = refusal ? plugin->refusals + 1 : 0;
    plugin->register_at =
        now_ms() +
        (refusal ? backoff_ms(plugin->refusals, CHECK_INTERVAL_MS, LONGEST_RETRY_MS) : WATCH_GRACE_MS);
    replace_string(&plugin->last_refusal, refusal);
    if (news)
        plugin->handlers.registered(refusal, plugin->handlers.context);
}

static void start_registering(struct device_plugin *plugin)
{
    Plugin__Registration registration = PLUGIN__REGISTRATION__INIT;
    Plugin__Options options = our_options();
    struct grpc_request_options request = {
        .socket_path = plugin->kubelet_socket,
        .method = "/v1beta1.Registration/Register",
        .message = &registration.base,
        .deadline_ms = REGISTER_DEADLINE_MS,
        .done = on_verdict,
        .context = plugin,
    };

    registration.version = (char *)"v1beta1";
    registration.socket_name = plugin->socket_name;
    registration.resource = plugin->resource;
    registration.options = &options;
    plugin->registering = grpc_request_start(plugin->loop, &request);
}

/* Whether the kubelet has restarted or a socket has been removed, the symptom is the same: no ListAndWatch
 * call is open. */
static void on_check(void *context)
{
    struct device_plugin *plugin = context;

    if (grpc_has_subscriber(plugin->server))
        plugin->register_at = 0;
    else if (!plugin->registering && now_ms() >= plugin->register_at)
        start_registering(plugin);
    timer_set(plugin->check, CHECK_INTERVAL_MS);
}

/* A resource name can be longer than a socket's path, so a hash (FNV-1a) stands for all but a hint of it. */
static char *socket_name_of(const char *resource)
{
    const char *slash = strrchr(resource, '/');
    uint64_t hash = 0xcbf29ce484222325;

    for (const char *at = resource; *at; at++)
        hash = (hash ^ (unsigned char)*at) * 0x100000001b3;
    return xasprintf("gpucarve-%.16s-%016llx.sock", slash ? slash + 1 : resource, (unsigned long long)hash);
}

static const struct grpc_method methods[] = {
    {"/v1beta1.DevicePlugin/GetDevicePluginOptions", NULL, on_get_options},
    {"/v1beta1.DevicePlugin/ListAndWatch", NULL, NULL},
    {"/v1beta1.DevicePlugin/GetPreferredAllocation", &plugin__preference_request__descriptor, on_prefer},
    {"/v1beta1.DevicePlugin/Allocate", &plugin__selection__descriptor, on_allocate},
    {"/v1beta1.DevicePlugin/PreStartContainer", &plugin__ids__descriptor, on_start},
    {0},
};

int device_plugin_new(struct event_base *loop, const char *kubelet_dir, const char *resource,
                      const struct device_plugin_handlers *handlers, struct device_plugin **out,
                      struct error *err)
{
    struct device_plugin *plugin = NEW(
        struct device_plugin, .loop = loop, .resource = xstrdup(resource),
        .socket_name = socket_name_of(resource),
        .kubelet_socket = xasprintf("%s/device-plugins/kubelet.sock", kubelet_dir), .handlers = *handlers);
    CLEANUP_FREE char *path = xasprintf("%s/device-plugins/%s", kubelet_dir, plugin->socket_name);

    if (grpc_server_new(loop, path, methods, plugin, &plugin->server, err) < 0) {
        device_plugin_free(plugin);
        return error_wrap(err, "cannot serve %s to the kubelet", resource);
    }
    plugin->check = timer_new(loop, on_check, plugin);
    timer_set(plugin->check, 0);
    *out = plugin;
    return 0;
}

void device_plugin_free(struct device_plugin *plugin)
{
    if (!plugin)
        return;
    grpc_request_cancel(plugin->registering);
    grpc_server_free(plugin->server);
    while (!LIST_EMPTY(&plugin->batches))
        batch_free(LIST_FIRST(&plugin->batches));
    timer_free(plugin->check);
    free(plugin->last_refusal);
    free(plugin->kubelet_socket);
    free(plugin->socket_name);
    free(plugin->resource);
    free(plugin);
}
