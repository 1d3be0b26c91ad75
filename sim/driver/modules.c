#include "driver/modules.h"

#include "driver/capability.h"
#include "driver/tree.h"

#define LIVE " Live 0x0000000000000000\n"

static int publish(int root, const char *majors, const char *modules)
{
    if (tree_print(root, "proc/devices",
                   "Character devices:\n  1 mem\n  5 /dev/tty\n%s\nBlock devices:\n  7 loop\n", majors) < 0)
        return -1;
    return tree_print(root, "proc/modules", "%sloop 32768 0 -" LIVE, modules);
}

int modules_publish(int root, const struct state *state)
{
    bool uvm = tree_has(root, "dev/nvidia-uvm");

    if (!state->loaded)
        return publish(root, "", "");
    return publish(
        root,
        FORMAT("%d %s\n%d nvidia-modeset\n%d nvidiactl\n%s%d nvidia-caps-imex-channels\n%d nvidia-caps\n",
               MAJOR_NVIDIA, state_branch(state) < 550 ? "nvidia-frontend" : "nvidia", MAJOR_NVIDIA,
               MAJOR_NVIDIA, uvm ? FORMAT("%d nvidia-uvm\n", MAJOR_UVM) : "", MAJOR_IMEX, MAJOR_CAPS),
        uvm ? "nvidia_uvm 2097152 0 -" LIVE "nvidia 14680064 1 nvidia_uvm," LIVE
            : "nvidia 14680064 0 -" LIVE);
}

int modules_load_uvm(int root, const struct state *state)
{
    if (tree_node(root, "dev/nvidia-uvm", 0666, MAJOR_UVM, 0) < 0 ||
        tree_node(root, "dev/nvidia-uvm-tools", 0666, MAJOR_UVM, 1) < 0)
        return -1;
    return modules_publish(root, state);
}
