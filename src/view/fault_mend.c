#include "view/fault_mend.h"

char *fault_mend(const char *node, const struct fit_card *card, const char *fault)
{
    if (streq(fault, "there is no driver"))
        return xstrdup(DRIVER_HINT);
    if (streq(fault, "the card is gone"))
        return xasprintf("delete the pods that hold %s, and its offers go. To get the card back, reboot %s",
                         card->name, node);
    /* nvidia-smi cannot reset a card that it cannot reach. */
    if (streq(fault, "the card cannot be read"))
        return xasprintf("look for Xids in dmesg on %s, and reboot that node. The card opens by itself once "
                         "it can be read; if it never can, replace it",
                         node);
    return xasprintf("run \"gpucarve drain %s --node %s --evict\", then on that node \"nvidia-smi -i %u "
                     "--gpu-reset\", then \"gpucarve resume %s --node %s\". If the reset fails or the card "
                     "stays closed, reboot the node",
                     card->name, node, card->index, card->name, node);
}
