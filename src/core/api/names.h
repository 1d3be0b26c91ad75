/* The names and limits that gpucarve shares with Kubernetes and with its users. */
#pragma once

#define DRIVER_NAME "gpu.nvidia.com"
/* The DeviceClass of the claims that the webhook generates. */
#define CLASS_NAME "gpucarve"
/* The DeviceClass of exact shares, which no other class matches. */
#define EXACT_CLASS_NAME "gpucarve-exact"

#define RESOURCE_PREFIX "nvidia.com/"
#define RESOURCE_GPU "nvidia.com/gpu"
/* Starts the keys of gpucarve's labels and annotations. */
#define KEY_PREFIX "gpucarve.io/"
/* The label of a group's members. Its value is the group's name. */
#define KEY_MEMBER_OF KEY_PREFIX "member-of"

/* The scheduling gate that holds a pod until the planner has placed it. */
#define PLANNER_GATE KEY_PREFIX "planner"

/* A claim's opaque config of this version and kind tells the node daemon what no selector can. */
#define CONFIG_VERSION "gpucarve.io/v1"
#define CONFIG_KIND "PieceConfig"

/* The most devices that Kubernetes lets a claim hold. */
#define CLAIM_PIECES_MAX 32
/* The most equal shares that make one offer. */
#define CLAIM_SHARES_MAX 4
/* A CUDA context takes about this much by itself, so a smaller piece could run nothing. */
#define MEMORY_MIN_MIB 256
