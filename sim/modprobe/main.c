/* modprobe and nvidia-modprobe, as far as they load nvidia-uvm. Like the real ones they act on "/", so they
 * work only in a chroot to the driver root. That root has no libc, so this program is linked statically. */
#include "driver/arguments.h"
#include "driver/modules.h"
#include "driver/own_version.h"
#include "driver/store.h"

#include <string.h>

int main(int argc, char **argv)
{
    struct arguments args = {argc - 1, argv + 1};
    struct state state;

    if (strstr(argv[0], "nvidia-modprobe")) {
        take_value(&args, "-c");
        if (!take_flag(&args, "-u"))
            return 0;
    } else if (!streq(take_word(&args, "MODULE"), "nvidia-uvm")) {
        fail(1, "modprobe: FATAL: Module not found");
    }
    take_end(&args);
    if (store_open("/") < 0)
        fail(1, "modprobe: FATAL: Module nvidia-uvm not found in directory /lib/modules");
    store_read(&state);
    if (!state.loaded || !streq(own_version(), state.module_version))
        fail(1, "modprobe: ERROR: could not insert 'nvidia_uvm': Unknown symbol in module");

    CLEANUP(close_fd) int root = store_open_root();
    return modules_load_uvm(root, &state) < 0;
}
