#include "controller/runtime/control_loop.h"

#include <sys/param.h>

void control_loop_wake(struct control_loop *loop, int64_t ms)
{
    timer_set_by(loop->timer, MAX(ms, loop->not_before_ms - now_ms()));
}
