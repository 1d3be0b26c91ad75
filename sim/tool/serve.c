/* The command `serve`. It stands where nvidia-persistenced does, whose socket CDI specs inject. */
#include "driver/lend.h"
#include "driver/tree.h"
#include "tool/tool.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

static int listen_in(int root)
{
    struct sockaddr_un address = tree_socket_address(root, STORE_SOCKET);
    int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (connect(listener, (struct sockaddr *)&address, sizeof address) == 0)
        fail(1, "%s is being served already", store_root());
    written(tree_make_parents(root, STORE_SOCKET));
    written(tree_remove(root, STORE_SOCKET));
    written(bind(listener, (struct sockaddr *)&address, sizeof address));
    written(fchmodat(root, STORE_SOCKET, 0777, 0));
    written(listen(listener, SOMAXCONN));
    return listener;
}

static void detach(void)
{
    pid_t child = fork();

    if (child < 0)
        fail(1, "cannot start the server: %m");
    if (child > 0) {
        printf("%d\n", child);
        exit(0);
    }
    setsid();
    CLEANUP(close_fd) int null = open("/dev/null", O_RDWR);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(null, fd);
}

void serve_command(struct arguments *args)
{
    static const struct timeval patience = {.tv_sec = 5};
    struct machine machine;

    machine_open(&machine, args, true);
    bool detached = take_flag(args, "--detach");
    take_end(args);
    int listener = listen_in(machine.root);
    store_end(&machine.transaction);
    if (detached)
        detach();

    while (tree_has(machine.root, STORE_SOCKET)) {
        if (poll(&(struct pollfd){listener, POLLIN, 0}, 1, 500) <= 0)
            continue;
        CLEANUP(close_fd) int connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
        if (connection >= 0 &&
            setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) == 0)
            lend_serve(connection);
    }
}
