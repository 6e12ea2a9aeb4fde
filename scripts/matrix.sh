# ./dev matrix: the build and its tests on the other platforms. Each must give the same virtual results as this one.
# shellcheck shell=bash disable=SC2154  # ./dev has the lists of packages

matrix_folder=${XDG_CACHE_HOME:-$HOME/.cache}/spindrift/matrix
# Between them they have every scheme of the five papers, and random sizes and times.
matrix_scenarios=(all-together storage)

# write_results FOLDER PROGRAM...
write_results() {
    local name
    for name in "${matrix_scenarios[@]}"; do
        "${@:2}" run "configs/scenarios/$name.toml" --out "$1/$name" >/dev/null 2>&1
    done
}

# compare_results FOLDER
compare_results() {
    local name file
    for name in "${matrix_scenarios[@]}"; do
        for file in flows.csv series.csv summary.json; do
            cmp "build/matrix/here/$name/$file" "$1/$name/$file"
        done
    done
}

# in_root ROOT COMMAND...: unlike chroot, pivot_root leaves the tests their namespaces.
in_root() {
    # shellcheck disable=SC2016
    unshare --mount sh -ec 'mount --bind "$1" "$1"; cd "$1"; shift
        for folder in dev sys proc; do mount --rbind "/$folder" "$folder"; done
        [ -z "$SPINDRIFT_TEST_DATA" ] || mount --bind -o ro "$SPINDRIFT_TEST_DATA" srv
        pivot_root . mnt; umount --lazy /mnt; cd /opt/spindrift
        exec env -i HOME=/root PATH=/usr/sbin:/usr/bin SPINDRIFT_STRICT=1 ${SPINDRIFT_TEST_DATA:+SPINDRIFT_TEST_DATA=/srv} "$@"' \
        sh "$@"
}

matrix_debian13() {
    local root=$matrix_folder/debian13
    require_packages "${debian13_packages[@]}"
    if [[ ! -f $root/ready ]]; then
        # shellcheck disable=SC2016
        debootstrap --variant=minbase --include=ca-certificates,git trixie "$root" \
            "$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | head -n 1)" >&2
        printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$root/usr/sbin/policy-rc.d" # no services
        touch "$root/ready"
    fi
    mkdir -p "$root/opt/spindrift"
    find "$root/opt/spindrift" -mindepth 1 -maxdepth 1 ! -name build -exec rm -r {} +
    git ls-files -z --cached --others --exclude-standard | tar --null -cf - -T - | tar --touch -xf - -C "$root/opt/spindrift"
    in_root "$root" git init --quiet
    in_root "$root" ./dev demo
    rm -rf "$root/opt/spindrift/build/matrix"
    write_results build/matrix in_root "$root" build/apps/spindrift
    compare_results "$root/opt/spindrift/build/matrix"
    in_root "$root" ./dev test
}

# The libraries are only unpacked, so no program of theirs runs and the system's packages stay as they are.
make_aarch64_sysroot() {
    local state=$1/apt package link
    mkdir -p "$state"/{lists,archives}/partial
    touch "$state/status"
    local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o "Dir::State=$state"
        -o "Dir::State::status=$state/status" -o "Dir::Cache=$state" -o "APT::Sandbox::User=$(id -un)")
    "${apt[@]}" update
    "${apt[@]}" install --yes --download-only --no-install-recommends "${library_packages[@]}"
    for package in "$state"/archives/*.deb; do
        dpkg-deb --extract "$package" "$1"
    done
    find "$1" -type l -lname '/*' | while read -r link; do
        ln -sfnr "$1$(readlink "$link")" "$link"
    done
    # It is a linker script that names an absolute path.
    ln -sf libbsd.so.0 "$1/usr/lib/aarch64-linux-gnu/libbsd.so"
    cat >"$1/cross.ini" <<TEXT
[binaries]
cpp = ['ccache', 'aarch64-linux-gnu-g++', '--sysroot=$1']
ar = 'aarch64-linux-gnu-ar'
strip = 'aarch64-linux-gnu-strip'
pkgconfig = 'pkg-config'
[properties]
sys_root = '$1'
pkg_config_libdir = ['$1/usr/lib/aarch64-linux-gnu/pkgconfig', '$1/usr/share/pkgconfig']
boost_includedir = '$1/usr/include'
boost_librarydir = '$1/usr/lib/aarch64-linux-gnu'
[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'armv8-a'
endian = 'little'
TEXT
}

matrix_aarch64() {
    local sysroot=$matrix_folder/aarch64
    require_packages "${aarch64_packages[@]}"
    [[ -f $sysroot/cross.ini ]] || make_aarch64_sysroot "$sysroot"
    SPINDRIFT_STRICT=1 configure build-aarch64 --cross-file "$sysroot/cross.ini"
    compile build-aarch64 "${programs[@]}" unit_tests
    export QEMU_LD_PREFIX=$sysroot
    write_results build/matrix/aarch64 qemu-aarch64 build-aarch64/apps/spindrift
    compare_results build/matrix/aarch64
    "$python" scripts/run_tests.py --unit build-aarch64 --emulator qemu-aarch64
}

run_matrix() {
    local name failed=0
    (($#)) || set -- debian13 aarch64
    for name; do
        if ! declare -F "matrix_$name" >/dev/null; then
            echo "dev: there is no platform named '$name'; choose from debian13 and aarch64." >&2
            exit 2
        elif [[ $name == debian13 ]] && ((EUID != 0)); then
            echo "dev: debian13 needs root, for debootstrap and a mount namespace." >&2
            exit 2
        fi
    done
    build_programs
    rm -rf build/matrix
    write_results build/matrix/here build/apps/spindrift
    for name; do
        echo "=== $name"
        # In the background, a subshell still stops at its first error.
        ("matrix_$name") &
        wait $! || { echo "$name FAILED"; failed=$((failed + 1)); }
    done
    echo "$(($# - failed)) passed, $failed failed"
    ((failed == 0))
}
