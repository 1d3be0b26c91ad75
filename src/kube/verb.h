/* The HTTP methods with which the API server is called. */
#pragma once

enum kube_verb {
    KUBE_GET,
    KUBE_POST,
    KUBE_PUT,
    KUBE_MERGE_PATCH,
    KUBE_STRATEGIC_PATCH,
    KUBE_DELETE,
};
