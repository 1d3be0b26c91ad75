/* The commands of protocol version 2. */
#include "driver/store.h"
#include "mps_control/daemon.h"

#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

enum {
    MAX_WORDS = 4,
    FIRST_BRANCH_WITH_SERVER_STATUS = 550,
};

struct order {
    struct daemon *daemon;
    char **words;              /* after the name, and after the PID if it takes one */
    struct mps_limits *limits; /* the defaults, or those of the server that was named */
    FILE *reply;
};

#define FOR_EACH_CLIENT(client, daemon)                                                                      \
    for (struct peer * (client) = (daemon)->peers; (client) < (daemon)->peers + (daemon)->peer_count;        \
         (client)++)                                                                                         \
        if ((client)->role == PEER_CLIENT)

static void get_server_list(const struct order *order)
{
    if (order->daemon->server.pid)
        fprintf(order->reply, "%d\n", order->daemon->server.pid);
}

static void get_server_status(const struct order *order)
{
    if (order->daemon->server.starting >= 0)
        fputs("INITIALIZING\n", order->reply);
    else
        fputs(server_has_fault(order->daemon) ? "FAULT\n" : "ACTIVE\n", order->reply);
}

static void get_client_list(const struct order *order)
{
    FOR_EACH_CLIENT(peer, order->daemon)
        fprintf(order->reply, "%d\n", peer->pid);
}

static void list_processes(const struct order *order)
{
    const struct server *server = &order->daemon->server;
    unsigned id = 0;

    fputs("PID ID SERVER DEVICE NAMESPACE COMMAND\n", order->reply);
    FOR_EACH_CLIENT(peer, order->daemon)
        fprintf(order->reply, "%d %u %d %.17s - -\n", peer->pid, ++id, server->pid,
                UUID_TEXT(&server->born, server->welcome.devices.items[0]));
}

static void start_server(const struct order *order)
{
    unsigned uid;

    if (!streq(order->words[0], "-uid") || !parse_number(order->words[1], UINT32_MAX, &uid))
        fputs("Invalid argument\n", order->reply);
    else if (!order->daemon->quit_at)
        server_provide(order->daemon, uid);
}

static void terminate_client(const struct order *order)
{
    CUresult result = CUDA_ERROR_INVALID_VALUE;

    FOR_EACH_CLIENT(peer, order->daemon)
        if (streq(order->words[0], FORMAT("%d", peer->pid)) &&
            send(peer->fd, "", 1, MSG_NOSIGNAL | MSG_DONTWAIT) == 1)
            result = CUDA_SUCCESS;
    fprintf(order->reply, "%d\n", result);
}

/* It waits for its clients, for ever unless it is given "-t SECONDS". */
static void quit(const struct order *order)
{
    unsigned seconds;
    bool timed = streq(order->words[0], "-t") && parse_number(order->words[1], UINT32_MAX, &seconds);

    order->daemon->quit_at = timed ? monotonic_ms() + seconds * UINT64_C(1000) : UINT64_MAX;
}

static void get_percentage(const struct order *order)
{
    fprintf(order->reply, "%.1f\n", order->limits->compute_percent);
}

static void set_percentage(const struct order *order)
{
    if (mps_parse_percent(order->words[0], &order->limits->compute_percent))
        get_percentage(order);
    else
        fputs("Invalid argument\n", order->reply);
}

/* A device that is not named by its ordinal is accepted, and gets no limit. */
static void set_memory(const struct order *order)
{
    unsigned ordinal, mib;

    if (!mps_parse_size(order->words[1], &mib))
        fputs("Invalid argument\n", order->reply);
    else if (parse_number(order->words[0], MAX_DEVICES - 1, &ordinal))
        order->limits->memory_mib[ordinal] = mib;
}

static void get_memory(const struct order *order)
{
    unsigned ordinal;

    if (parse_number(order->words[0], MAX_DEVICES - 1, &ordinal) && order->limits->memory_mib[ordinal])
        fprintf(order->reply, "%uM\n", order->limits->memory_mib[ordinal]);
}

/* The one for that name, else a free one, else the last. */
static struct spelling *spelling_of(const struct order *order)
{
    struct spelling *spelling = order->daemon->spellings, *last = spelling + MAX_DEVICES - 1;

    while (spelling < last && *spelling->device && !streq(spelling->device, order->words[0]))
        spelling++;
    return spelling;
}

static void set_default_memory(const struct order *order)
{
    struct spelling *spelling = spelling_of(order);

    set_memory(order);
    if (mps_parse_size(order->words[1], &spelling->mib))
        format_into(spelling->device, sizeof spelling->device, "%s", order->words[0]);
}

static void get_default_memory(const struct order *order)
{
    const struct spelling *spelling = spelling_of(order);

    if (streq(spelling->device, order->words[0]))
        fprintf(order->reply, "%uM\n", spelling->mib);
}

static const struct command {
    const char *name;
    bool takes_server;
    unsigned least_arguments; /* with the server's PID */
    void (*run)(const struct order *order);
} commands[] = {
    {"get_server_list", false, 0, get_server_list},
    {"get_server_status", true, 1, get_server_status},
    {"get_client_list", true, 1, get_client_list},
    {"ps", false, 0, list_processes},
    {"start_server", false, 2, start_server},
    {"terminate_client", true, 2, terminate_client},
    {"quit", false, 0, quit},
    {"get_default_active_thread_percentage", false, 0, get_percentage},
    {"set_default_active_thread_percentage", false, 1, set_percentage},
    {"get_active_thread_percentage", true, 1, get_percentage},
    {"set_active_thread_percentage", true, 2, set_percentage},
    {"get_default_device_pinned_mem_limit", false, 1, get_default_memory},
    {"set_default_device_pinned_mem_limit", false, 2, set_default_memory},
    {"get_device_pinned_mem_limit", true, 2, get_memory},
    {"set_device_pinned_mem_limit", true, 3, set_memory},
};

static void dispatch(struct daemon *daemon, char **words, unsigned count, FILE *reply)
{
    const struct command *command = commands, *end = commands + COUNT_OF(commands);
    struct server *server = &daemon->server;

    while (command < end && !streq(command->name, words[0]))
        command++;
    if (command == end ||
        (command->run == get_server_status && daemon->branch < FIRST_BRANCH_WITH_SERVER_STATUS))
        fprintf(reply, "Unknown command \"%s\"\n", words[0]);
    else if (count <= command->least_arguments)
        fputs("Invalid command\n", reply);
    else if (!command->takes_server)
        command->run(&(struct order){daemon, words + 1, &daemon->defaults, reply});
    else if (server->pid && streq(words[1], FORMAT("%d", server->pid)))
        command->run(&(struct order){daemon, words + 2, &server->welcome.limits, reply});
    else
        fprintf(reply, "Server %s not found\n", words[1]);
}

void daemon_obey(struct daemon *daemon, char *line, char reply[MPS_PACKET_SIZE])
{
    char *words[MAX_WORDS] = {0}, *rest;
    unsigned count = 0;

    memset(reply, 0, MPS_PACKET_SIZE);
    for (char *word; count < MAX_WORDS && (word = strtok_r(count ? NULL : line, " \t\r\n", &rest));)
        words[count++] = word;

    FILE *stream = count ? fmemopen(reply, MPS_PACKET_SIZE - 1, "w") : NULL;
    if (!stream)
        return;
    dispatch(daemon, words, count, stream);
    fclose(stream);
}
