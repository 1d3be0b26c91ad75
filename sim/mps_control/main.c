/* nvidia-cuda-mps-control: the daemon, or with no option the front end that passes commands to it. */
#include "driver/arguments.h"
#include "driver/own_version.h"
#include "driver/store.h"
#include "mps_control/daemon.h"

#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    FIRST_BRANCH_WITH_MULTIUSER = 555
};

static int pass_commands(void)
{
    static char reply[MPS_PACKET_SIZE + 1];
    CLEANUP(close_fd) int connection = mps_connect();
    CLEANUP(free_text) char *line = NULL;
    ssize_t length;

    if (connection < 0)
        fail(1, "Cannot find MPS control daemon process");
    for (size_t size = 0; (length = getline(&line, &size, stdin)) > 0;) {
        if (send(connection, line, (size_t)length, MSG_NOSIGNAL) != length ||
            recv(connection, reply, MPS_PACKET_SIZE, 0) <= 0)
            fail(1, "Cannot send command to MPS control daemon process");
        fputs(reply, stdout);
        fflush(stdout);
    }
    return 0;
}

/* Drivers 535 to 555 are as their real programs. The first driver that takes -M is not known. */
static const char *multiuser_options(void)
{
    struct state state = {0};

    if (store_find() == 0)
        store_read(&state);
    if (state.quirks & QUIRK_MPS_SHORT_OPTION_ONLY)
        return "-M";
    return own_branch() == FIRST_BRANCH_WITH_MULTIUSER ? "-multiuser-server" : "-M|-multiuser-server";
}

int main(int argc, char **argv)
{
    struct arguments args = {argc - 1, argv + 1};

    if (own_branch() < FIRST_BRANCH_WITH_MULTIUSER && args.count > 1)
        return pass_commands();

    bool multiuser = own_branch() >= FIRST_BRANCH_WITH_MULTIUSER && take_flag(&args, multiuser_options());
    bool foreground = take_flag(&args, "-f"), background = take_flag(&args, "-d");

    if (args.count > 0) {
        puts("CUDA MPS Control for Linux/Unix.");
        return 1;
    }
    return foreground || background ? daemon_run(multiuser, foreground) : pass_commands();
}
