#include "controller/loops/loop_table.h"

/* Each is defined in the file of its name. */
extern const struct control_loop_type placement_loop, make_room_loop, budget_use_loop, fault_eviction_loop,
    claim_templates_loop, claim_cleanup_loop, missed_pods_loop, fabric_loop, placeholders_loop;

const struct control_loop_type *const control_loops[] = {
    &placement_loop,       /* has the planner place pods, makes their claims and lifts their gates */
    &make_room_loop,       /* moves and preempts pods for those that fit nowhere */
    &fault_eviction_loop,  /* evicts the pods of cards that are lost or need a reset */
    &budget_use_loop,      /* reports on each budget how much of it is used */
    &claim_templates_loop, /* creates the templates and group claims that pods name */
    &claim_cleanup_loop,   /* deletes those that no pod uses */
    &missed_pods_loop,     /* warns GPU pods that the webhook never saw */
    &fabric_loop,          /* attaches and detaches the cards of a PCIe fabric */
    &placeholders_loop,    /* makes an autoscaler add nodes for waiting pods */
    NULL,
};
