/* Foresight: knows the cluster's cards, so that a request which none could ever serve gets a warning. It is
 * never a reason to refuse, since an autoscaler may add the node that is lacking. */
#pragma once

#include "core/request/pod_request.h"
#include "kube/client.h"

struct foresight;

struct foresight *foresight_new(struct kube *kube);
/* Takes NULL. */
void foresight_free(struct foresight *foresight);

/* Adds the warning, if one is due. Equal requests are judged once, for as long as the cards stay the same. */
void foresight_warn(struct foresight *foresight, const struct pod_request *pod_request, strings *warnings);
