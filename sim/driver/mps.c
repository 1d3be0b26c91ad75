#include "driver/mps.h"

#include "driver/store.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define LOG_TO_OUTPUT "GPUCARVE_SIM_MPS_FOREGROUND"

static const char *setting(const char *name, const char *fallback)
{
    const char *value = getenv(name);

    return value ? value : fallback;
}

const char *mps_pipe_directory(void)
{
    return setting("CUDA_MPS_PIPE_DIRECTORY", "/tmp/nvidia-mps");
}

bool mps_address(struct sockaddr_un *out)
{
    *out = (struct sockaddr_un){.sun_family = AF_UNIX};
    return snprintf(out->sun_path, sizeof out->sun_path, "%s/control", mps_pipe_directory()) <
           (int)sizeof out->sun_path;
}

int mps_connect(void)
{
    int connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    char greeting[sizeof MPS_GREETING + 1] = "";
    struct sockaddr_un address;

    if (!mps_address(&address) || connect(connection, (struct sockaddr *)&address, sizeof address) < 0 ||
        TEMP_FAILURE_RETRY(recv(connection, greeting, sizeof MPS_GREETING, 0)) != sizeof MPS_GREETING ||
        !streq(greeting, MPS_GREETING))
        close_fd(&connection);
    return connection;
}

dev_t mps_shared_memory(void)
{
    struct stat info;

    return stat("/dev/shm", &info) == 0 ? info.st_dev : 0;
}

bool mps_parse_size(const char *text, unsigned *mib)
{
    size_t digits = strspn(text, "0123456789");
    const char *unit = text + digits;
    unsigned scale = streq(unit, "G") || streq(unit, "GB") ? 1024 : streq(unit, "M") || streq(unit, "MB");
    unsigned count;

    if (!scale || !parse_number(FORMAT("%.*s", (int)digits, text), MAX_LIMIT_MIB / scale, &count))
        return false;
    *mib = count * scale;
    return true;
}

bool mps_parse_percent(const char *text, double *percent)
{
    char *end;
    double value = strtod(text, &end);

    if (*end || !(value > 0))
        return false;
    *percent = value < 100 ? value : 100;
    return true;
}

bool mps_outlived(const struct state *born, const struct state *state)
{
    return store_is_removed() || state->boots != born->boots;
}

void mps_log_to_output(void)
{
    setenv(LOG_TO_OUTPUT, "1", 1);
}

void mps_log(const char *name, const char *source, const char *format, ...)
{
    char path[PATH_MAX], message[512];
    va_list args;

    format_into(path, sizeof path, "%s/%s", setting("CUDA_MPS_LOG_DIRECTORY", "/var/log/nvidia-mps"), name);
    CLEANUP(close_fd)
    int log = getenv(LOG_TO_OUTPUT) ? dup(STDERR_FILENO)
                                    : open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    dprintf(log, "[2025-07-27 07:14:19.000 %s %5d] %s\n", source, getpid(), message);
}
