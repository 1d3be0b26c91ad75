#include "node/state/env.h"

#include "base/log.h"

void node_warn(const struct node_env *env, const char *reason, const char *format, ...)
{
    /* The kubelet also puts the node's name in place of its UID. `kubectl describe node` finds such events,
     * and we can raise them before we have read the Node. */
    struct event_subject subject = {.kind = "Node", .name = env->options->name, .uid = env->options->name};
    CLEANUP(text_clear) struct text message = {0};
    va_list args;

    va_start(args, format);
    text_vadd(&message, format, args);
    va_end(args);
    log_warning("%s", message.data);
    kube_event(env->kube, env->options->name, &subject, true, reason, message.data);
}

void node_notify_pods(const struct node_env *env, const struct grant *grant, bool warning, const char *reason,
                      const char *message)
{
    VEC_FOREACH(pod, &grant->pods)
        kube_event(env->kube, env->options->name,
                   &(struct event_subject){"Pod", grant->namespace, pod->name, pod->uid}, warning, reason,
                   message);
}
