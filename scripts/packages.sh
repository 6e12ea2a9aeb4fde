# The Debian 12 packages that each job of ./dev needs, and the function that installs the missing ones.
# shellcheck shell=bash disable=SC2034  # the lists are used by ./dev

# libdpdk-dev depends on every poll-mode driver, so no port type relies on a recommended package.
build_packages=(
    g++ meson ninja-build pkg-config ccache python3 libdpdk-dev
    libboost1.81-dev libboost-program-options1.81-dev libspdlog-dev libfmt-dev libtomlplusplus-dev
    nlohmann-json3-dev libisal-dev libpcap-dev libgtest-dev libgmock-dev libbenchmark-dev libibverbs-dev librdmacm-dev
    libjs-chart.js prometheus-cpp-dev
)
test_packages=(
    python3-pytest python3-scapy tshark iproute2 iputils-ping strace
    ucx-utils libfabric-bin openmpi-bin libopenmpi-dev
    dpdk-dev chromium
)
guest_packages=(qemu-system-x86 busybox-static cpio kmod xz-utils perftest ibverbs-providers ibverbs-utils rdmacm-utils)
pyverbs_packages=(python3-pyverbs)
pci_packages=(qemu-system-x86 busybox-static cpio kmod dpdk)
package_packages=(dpkg-dev binutils)
install_test_packages=(man-db zsh systemd)
format_packages=(git python3 clang-format-19)
lint_packages=(clang-tidy-19 libclang-rt-19-dev shellcheck flake8 mypy)
sanitize_packages=(clang-19 libclang-rt-19-dev lld-19 llvm-19)
# Not openvswitch-switch-dpdk, whose installation starts system services. Its benchmarks are skipped without it.
bench_packages=(dpdk-dev iperf3 perftest python3-scapy)

cannot_install() {
    echo "dev: $1. As root, run: apt-get install --no-install-recommends ${*:2}" >&2
    exit 1
}

require_packages() {
    if ! command -v dpkg-query >/dev/null; then
        echo "dev: this is not Debian, so make sure that the equivalents of these are installed: $*" >&2
        return
    fi

    local installed package missing=()
    installed=$(dpkg-query --show --showformat='${db:Status-Status} ${Package}\n')
    for package; do
        grep -qxF "installed $package" <<<"$installed" || missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
    if ((EUID != 0)); then
        command -v sudo >/dev/null || cannot_install "packages are missing and there is no sudo" "${missing[@]}"
        apt=(sudo "${apt[@]}")
    fi
    echo "Installing ${missing[*]}" >&2
    # One unreachable source fails the update, yet the others may hold all that is needed.
    "${apt[@]}" update >&2 || true
    "${apt[@]}" install --yes --no-install-recommends "${missing[@]}" >&2 ||
        cannot_install "the missing packages could not be installed" "${missing[@]}"
}
