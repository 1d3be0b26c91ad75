#include "controller/runtime/workarounds.h"

#include "base/log.h"
#include "kube/version.h"

/* From Kubernetes 1.36 the scheduler tries cards in order. */
#define FIRST_MINOR_WITHOUT_WORKAROUNDS 36
#define POLL_MS 300000

struct workaround_poll {
    struct kube *kube;
    struct claim_options *claims;
    struct timer *timer;
    unsigned failures;
    bool decided;
};

static void on_version(json_t *reply, const struct error *failure, void *context)
{
    struct workaround_poll *poll = context;
    unsigned minor = kube_minor_version(reply);

    if (!minor) {
        log_warning("cannot learn the version of Kubernetes: %s",
                    failure ? failure->message : "it gave none");
        timer_set(poll->timer, backoff_ms(++poll->failures, 500, 30000));
        return;
    }

    bool on = minor < FIRST_MINOR_WITHOUT_WORKAROUNDS;

    if (!poll->decided || on != poll->claims->workarounds)
        log_info("Kubernetes is 1.%u, so the scheduler workarounds are %s", minor, on ? "on" : "off");
    poll->claims->workarounds = on;
    poll->decided = true;
    poll->failures = 0;
    timer_set(poll->timer, POLL_MS);
}

static void read_version(void *context)
{
    struct workaround_poll *poll = context;

    kube_call(poll->kube, KUBE_GET, "/version", NULL, on_version, poll);
}

struct workaround_poll *workaround_poll_new(struct event_base *loop, struct kube *kube,
                                            enum workarounds setting, struct claim_options *claims)
{
    struct workaround_poll *poll =
        NEW(struct workaround_poll, .kube = kube, .claims = claims, .decided = setting != WORKAROUNDS_AUTO);

    claims->workarounds = setting != WORKAROUNDS_OFF;
    claims->flat = setting == WORKAROUNDS_OFF;
    poll->timer = timer_new(loop, read_version, poll);
    if (!poll->decided)
        read_version(poll);
    return poll;
}

void workaround_poll_free(struct workaround_poll *poll)
{
    if (!poll)
        return;
    timer_free(poll->timer);
    free(poll);
}

bool workaround_poll_has_decided(const struct workaround_poll *poll)
{
    return poll->decided;
}
