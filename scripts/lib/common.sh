# shellcheck shell=bash
# What every script starts from: where things are, how to speak, and how to become root.
set -euo pipefail

ROOT=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
GPUCARVE_BUILD=$(realpath -m "${GPUCARVE_BUILD:-$ROOT/build}")
GPUCARVE_TOOLS=$(realpath -m "${GPUCARVE_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/gpucarve}")
if [[ -z ${NVML_HEADER:-} && -e $GPUCARVE_TOOLS/include/nvml.h ]]; then
    NVML_HEADER=$GPUCARVE_TOOLS/include/nvml.h
fi

# GPUCARVE_KUBERNETES is a version such as 1.36.2, or a folder that has Kubernetes' programs.
DEFAULT_KUBERNETES=1.34.3
GPUCARVE_KUBERNETES=${GPUCARVE_KUBERNETES:-$DEFAULT_KUBERNETES}
if [[ ! $GPUCARVE_KUBERNETES =~ ^v?[0-9]+\.[0-9]+\.[0-9]+$ ]]; then
    GPUCARVE_KUBERNETES=$(realpath -m "$GPUCARVE_KUBERNETES")
    KUBERNETES_BIN=$GPUCARVE_KUBERNETES
elif [[ ${GPUCARVE_KUBERNETES#v} == "$DEFAULT_KUBERNETES" ]]; then
    KUBERNETES_BIN=$GPUCARVE_TOOLS/bin
else
    KUBERNETES_BIN=$GPUCARVE_TOOLS/kubernetes-${GPUCARVE_KUBERNETES#v}/bin
fi

# GPUCARVE_CONTAINERD is a folder that has another containerd, with its shim and ctr.
PATH=$KUBERNETES_BIN:${GPUCARVE_CONTAINERD:+$(realpath -m "$GPUCARVE_CONTAINERD"):}$GPUCARVE_TOOLS/bin:$PATH:/usr/sbin:/sbin
GO_ARCH=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
export GPUCARVE_BUILD GPUCARVE_TOOLS GPUCARVE_KUBERNETES NVML_HEADER PATH GO_ARCH

say() {
    printf '%s\n' "$@" >&2
}

die() {
    say "${0##*/}: $1" "${@:2}"
    exit 1
}

# Prints the indented lines of the script's opening comment.
usage() {
    sed -n 's/^#   //p' "$0" >&2
    exit 2
}

have() {
    command -v "$1" >/dev/null
}

# as_root PURPOSE COMMAND...: runs the command as root, and says why if that takes sudo.
as_root() {
    local purpose=$1 name kept=()
    shift
    if ((EUID == 0)); then
        "$@"
        return
    fi
    have sudo || die "root is needed to $purpose, and sudo is not installed"
    say "Using sudo to $purpose."
    for name in "${!GPUCARVE_@}" NVML_HEADER NO_COLOR CI; do
        [[ ! -v $name ]] || kept+=("$name=${!name}")
    done
    sudo env "${kept[@]}" "$@"
}

# become_root PURPOSE "$@": starts this script over as root, unless it is root already.
become_root() {
    ((EUID != 0)) || return 0
    as_root "$1" "$(realpath "$0")" "${@:2}"
    exit
}

# wait_for COMMAND...: repeats the command, silently, until it succeeds. Gives up after two minutes.
wait_for() {
    local deadline=$((SECONDS + 120))
    until "$@" >/dev/null 2>&1; do
        ((SECONDS < deadline)) || die "timed out waiting for: $*"
        sleep 0.1
    done
}
