# shellcheck shell=bash
# One function for each tool. Each takes the first source that has a usable version, and links the
# programs into $GPUCARVE_TOOLS/bin, so that the scripts find the same ones under sudo.

KUBERNETES_VERSION=${GPUCARVE_KUBERNETES#v}
KUBERNETES_PROGRAMS=(kube-apiserver kube-controller-manager kube-scheduler kube-proxy kubelet kubectl)
ETCD_VERSION=3.6.5
CONTAINERD_VERSION=1.7.28
HELM_VERSION=3.19.0
RUFF_VERSION=0.16.9
NVML_VERSION=13.2.51

KUBERNETES_URL=${GPUCARVE_KUBERNETES_URL:-https://dl.k8s.io/release}
HELM_URL=${GPUCARVE_HELM_URL:-https://get.helm.sh}
GITHUB_URL=${GPUCARVE_GITHUB_URL:-https://github.com}

# link_from FOLDER PROGRAM...
link_from() {
    local program
    for program in "${@:2}"; do
        [[ -x $1/$program ]] || die "$1 has no $program"
        ln -sfn "$1/$program" "$GPUCARVE_TOOLS/bin/$program"
    done
}

link_from_path() {
    local program found
    for program; do
        found=$(type -P "$program")
        [[ $found == "$GPUCARVE_TOOLS"/bin/* ]] || link_from "$(realpath "${found%/*}")" "$program"
    done
}

# Prints the version of a program on PATH as 1.2.3, or nothing.
version_of() {
    local flags=(--version)
    [[ $1 != kubectl ]] || flags=(version --client)
    [[ $1 != helm ]] || flags=(version --short)
    "$1" "${flags[@]}" 2>/dev/null | grep -oE '[0-9]+\.[0-9]+\.[0-9]+' | sed -n 1p || true
}

# at_least VERSION MINIMUM
at_least() {
    [[ $1 == [0-9]* ]] && printf '%s\n' "$2" "$1" | sort --version-sort --check=quiet
}

kubernetes_is_on_path() {
    local program
    for program in "${KUBERNETES_PROGRAMS[@]}"; do
        [[ $(version_of "$program") == "$KUBERNETES_VERSION" ]] || return 1
    done
}

require_kubernetes_in() {
    local program
    for program in "${KUBERNETES_PROGRAMS[@]}"; do
        [[ -x $1/$program ]] || die "GPUCARVE_KUBERNETES names $1, which has no $program" \
            "  give a version such as $DEFAULT_KUBERNETES, or a folder with ${KUBERNETES_PROGRAMS[*]}"
    done
}

# Only the default version is linked. The others stay in their own folders, which common.sh puts on PATH.
provide_kubernetes() {
    local name=kubernetes-$KUBERNETES_VERSION program url
    local bin=$GPUCARVE_TOOLS/$name/bin
    if [[ $GPUCARVE_KUBERNETES == /* ]]; then
        require_kubernetes_in "$GPUCARVE_KUBERNETES"
        return
    fi
    if kubernetes_is_on_path; then
        [[ $KUBERNETES_VERSION != "$DEFAULT_KUBERNETES" ]] || link_from_path "${KUBERNETES_PROGRAMS[@]}"
        return
    fi
    if ! conda_install "$name" kubernetes-{server,node,client}="$KUBERNETES_VERSION"; then
        empty_folder "$bin"
        for program in "${KUBERNETES_PROGRAMS[@]}"; do
            url=$KUBERNETES_URL/v$KUBERNETES_VERSION/bin/linux/$GO_ARCH/$program
            download "$url" "$url.sha256" "$bin"
            chmod +x "$bin/$program"
        done
    fi
    [[ $KUBERNETES_VERSION != "$DEFAULT_KUBERNETES" ]] || link_from "$bin" "${KUBERNETES_PROGRAMS[@]}"
}

provide_etcd() {
    local bin=$GPUCARVE_TOOLS/etcd/bin release=$GITHUB_URL/etcd-io/etcd/releases/download/v$ETCD_VERSION
    if at_least "$(version_of etcd)" 3.4; then
        link_from_path etcd
        return
    fi
    conda_install etcd 'etcd>=3.4' ||
        download_archive "$release/etcd-v$ETCD_VERSION-linux-$GO_ARCH.tar.gz" "$release/SHA256SUMS" "$bin"
    link_from "$bin" etcd
}

# CDI came with containerd 1.7. conda-forge has no containerd.
provide_containerd() {
    local programs=(containerd containerd-shim-runc-v2 ctr) bin=$GPUCARVE_TOOLS/containerd/usr/bin
    local url=$GITHUB_URL/containerd/containerd/releases/download/v$CONTAINERD_VERSION
    url+=/containerd-static-$CONTAINERD_VERSION-linux-$GO_ARCH.tar.gz
    if at_least "$(version_of containerd)" 1.7 && have containerd-shim-runc-v2 && have ctr; then
        link_from_path "${programs[@]}"
        return
    fi
    refresh_apt
    if at_least "$(candidate_version containerd)" 1.7; then
        unpack_package containerd
    elif [[ -n $(debian_mirror) ]]; then
        unpack_trixie_package containerd # Debian 12 has 1.6, and runs the build of Debian 13.
    else
        download_archive "$url" "$url.sha256sum" "$bin"
    fi
    link_from "$bin" "${programs[@]}"
}

# Installing runc would remove Docker's containerd.io package.
provide_runc() {
    if have runc; then
        link_from_path runc
    else
        unpack_package runc
        link_from "$GPUCARVE_TOOLS/runc/usr/sbin" runc
    fi
}

provide_cni() {
    [[ -x $GPUCARVE_TOOLS/containernetworking-plugins/usr/lib/cni/ptp ]] ||
        unpack_package containernetworking-plugins
}

# Installing the static busybox would remove the one that the initramfs is made from.
provide_busybox() {
    [[ ! -x $GPUCARVE_TOOLS/bin/busybox ]] || return 0
    unpack_package busybox-static
    link_from "$(find "$GPUCARVE_TOOLS/busybox-static" -type f -path '*/bin/busybox' -printf %h)" busybox
}

provide_helm() {
    local bin=$GPUCARVE_TOOLS/helm/bin url=$HELM_URL/helm-v$HELM_VERSION-linux-$GO_ARCH.tar.gz
    if at_least "$(version_of helm)" 3.12; then
        link_from_path helm
        return
    fi
    conda_install helm 'kubernetes-helm>=3.12' || download_archive "$url" "$url.sha256sum" "$bin"
    link_from "$bin" helm
}

# Installing Prometheus would start it. Newer distributions have promtool in a package of its own.
provide_prometheus() {
    [[ ! -x $GPUCARVE_TOOLS/bin/promtool ]] || return 0
    local package=prometheus
    unpack_package $package
    link_from "$GPUCARVE_TOOLS/$package/usr/bin" prometheus
    if [[ ! -x $GPUCARVE_TOOLS/$package/usr/bin/promtool ]]; then
        package=promtool
        unpack_package $package
    fi
    link_from "$GPUCARVE_TOOLS/$package/usr/bin" promtool
}

# The version is exact, because releases differ in how they format.
provide_ruff() {
    local bin=$GPUCARVE_TOOLS/ruff/bin url
    url=$GITHUB_URL/astral-sh/ruff/releases/download/$RUFF_VERSION/ruff-$(uname -m)-unknown-linux-gnu.tar.gz
    [[ $(version_of ruff) != "$RUFF_VERSION" ]] || return 0
    conda_install ruff --no-deps ruff=$RUFF_VERSION || download_archive "$url" "$url.sha256" "$bin"
    link_from "$bin" ruff
}

# NVIDIA's licence keeps this header out of the repository.
provide_nvml_header() {
    if [[ -n ${NVML_HEADER:-} ]]; then
        [[ -f $NVML_HEADER ]] || die "NVML_HEADER names $NVML_HEADER, which is not a file"
    elif conda_install nvml cuda-nvml-dev=$NVML_VERSION; then
        install -D -m 644 "$GPUCARVE_TOOLS"/nvml/targets/*/include/nvml.h "$GPUCARVE_TOOLS/include/nvml.h"
    else
        local hint="  install micromamba, mamba or conda, or set NVML_HEADER to the nvml.h of CUDA ${NVML_VERSION%.*}"
        [[ -z ${CI:-} ]] || die "CI must compare our NVML declarations with NVIDIA's nvml.h" "$hint"
        say "WARNING: without NVIDIA's nvml.h, the comparison with our NVML declarations is SKIPPED" "$hint"
    fi
}
