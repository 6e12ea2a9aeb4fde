# The packages that each job of ./dev needs, and the function that installs the missing ones. The names are those of
# Debian 12 and 13, and of Ubuntu 24.04.
# shellcheck shell=bash disable=SC2034  # the lists are used by ./dev

# Debian 12's default Boost is too old, and later releases do not have this one.
boost=
grep -qsx VERSION_CODENAME=bookworm /etc/os-release && boost=1.81

# libdpdk-dev depends on every poll-mode driver, so no port type relies on a recommended package.
library_packages=(
    libdpdk-dev "libboost$boost-dev" "libboost-program-options$boost-dev" libspdlog-dev libfmt-dev libtomlplusplus-dev
    nlohmann-json3-dev libisal-dev libpcap-dev libgtest-dev libgmock-dev libbenchmark-dev libibverbs-dev librdmacm-dev
    prometheus-cpp-dev libprotozero-dev zlib1g-dev
)
build_packages=(g++ meson ninja-build pkg-config ccache python3 libjs-chart.js help2man "${library_packages[@]}")
test_packages=(
    python3-pytest python3-markdown-it python3-scapy tshark iproute2 iputils-ping strace
    ucx-utils libfabric-bin openmpi-bin libopenmpi-dev qperf fio libgloo-dev
    dpdk-dev dpdk chromium firefox-esr python3-websocket python3-pandas python3-matplotlib poppler-utils
)
guest_packages=(qemu-system-x86 busybox-static cpio kmod xz-utils perftest ibverbs-providers ibverbs-utils rdmacm-utils)
pyverbs_packages=(python3-pyverbs)
pci_packages=(qemu-system-x86 busybox-static cpio kmod dpdk)
package_packages=(dpkg-dev binutils)
install_test_packages=(man-db zsh systemd)
suite_packages=(
    "${test_packages[@]}" "${guest_packages[@]}" "${pyverbs_packages[@]}" "${package_packages[@]}"
    "${install_test_packages[@]}"
)
# lint.py, which also formats, imports the Markdown parser.
format_packages=(git python3 python3-markdown-it clang-format-19)
lint_packages=(clang-tidy-19 libclang-rt-19-dev shellcheck flake8 mypy)
sanitize_packages=(clang-19 libclang-rt-19-dev lld-19 llvm-19)
debian13_packages=(debootstrap debian-archive-keyring git)
aarch64_packages=(g++-aarch64-linux-gnu qemu-user)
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
