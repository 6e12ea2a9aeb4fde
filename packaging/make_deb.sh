#!/bin/bash
# usage: make_deb.sh BUILD FOLDER
# Makes a Debian package in FOLDER of what `meson install` takes from BUILD, and prints its path. It compiles
# nothing, so the package holds the very programs that were tested.
set -euo pipefail
umask 022
here=$(dirname "$(readlink -f "$0")")
build=$(realpath "$1") folder=$(realpath "$2")
maintainer="The Spindrift authors <spindrift@example.org>"

# DPDK loads these at run time, so dpkg-shlibdeps cannot see them.
drivers=(mempool-ring mempool-stack net-memif net-vhost net-virtio net-pcap net-tap net-af-packet net-null)
nic_drivers=(net-mlx5 net-ice net-i40e net-iavf net-ixgbe net-e1000)

work=$(mktemp -d -t spindrift-package.XXXXXX)
trap 'rm -rf "$work"' EXIT
root=$work/debian/spindrift
doc=$root/usr/share/doc/spindrift

build_option() {
    /usr/bin/python3 -c 'import json, sys
print(next(option["value"] for option in json.load(sys.stdin) if option["name"] == sys.argv[1]))' "$1" \
        <"$build/meson-info/intro-buildoptions.json"
}

# The programs find their library relative to themselves, so only the units know the prefix.
install_under_usr() {
    meson install -C "$build" --no-rebuild --quiet --destdir "$work/staged"
    mkdir -p "$root/DEBIAN" "$root/etc/spindrift" "$root/lib"
    mv "$work/staged$(build_option prefix)" "$root/usr"
    mv "$root/usr/lib/systemd" "$root/lib/"
    sed -i 's|^ExecStart=".*/\(spindrift-[a-z]*\)"|ExecStart=/usr/bin/\1|' "$root"/lib/systemd/system/*.service
}

follow_debian_policy() {
    mv "$root/usr/share/zsh/site-functions" "$root/usr/share/zsh/vendor-completions"
    mv "$doc/LICENSE" "$doc/copyright"
    printf '\nspindrift embeds Chart.js, for its reports:\n\n' |
        cat - /usr/share/doc/libjs-chart.js/copyright >>"$doc/copyright"
    printf 'spindrift (%s) unstable; urgency=medium\n\n  * Built from the source tree.\n\n -- %s  %s\n' \
        "$version" "$maintainer" "$(date --rfc-email --reference="$build/apps/spindrift")" >"$doc/changelog"
    gzip -9n "$doc/changelog" "$root"/usr/share/man/man1/*.1
    install -D -m 644 "$here/debian/lintian-overrides" "$root/usr/share/lintian/overrides/spindrift"
    strip --strip-debug --remove-section=.comment "${binaries[@]}"
    chmod -R u+w,go-w,a+rX "$root"
    chmod a-x "${preloads[@]}"
}

# package_names DRIVER...: a dash parts a name that ends in a digit from DPDK's ABI version.
package_names() {
    printf "librte-%s\n" "$@" | sed "s/[0-9]$/&-/; s/$/$abi/" | paste -sd, | sed 's/,/, /g'
}

write_control() {
    local libraries
    touch "$work/debian/control"
    libraries=$(cd "$work" && dpkg-shlibdeps -O --warnings=0 "${binaries[@]}")
    abi=$(grep -oP 'librte-eal\K\d+' <<<"$libraries")
    sed -e "s/@VERSION@/$version/; s/@ARCHITECTURE@/$architecture/; s/@MAINTAINER@/$maintainer/" \
        -e "s/@SIZE@/$(du -sk --apparent-size "$root" | cut -f1)/; s/@LIBRARIES@/${libraries#*=}/" \
        -e "s/@DRIVERS@/$(package_names "${drivers[@]}")/; s/@NIC_DRIVERS@/$(package_names "${nic_drivers[@]}")/" \
        "$here/debian/control.in" >"$root/DEBIAN/control"
    install -m 755 "$here"/debian/{postinst,prerm,postrm} "$root/DEBIAN/"
    (cd "$root" && find lib usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums)
}

version=$("$build/apps/spindrift" --version | cut -d' ' -f2)
architecture=$(dpkg --print-architecture)
install_under_usr
preloads=("$root/usr/$(build_option libdir)"/spindrift/libspindrift-{verbs,clock}.so)
binaries=("$root"/usr/bin/* "${preloads[@]}")
follow_debian_policy
write_control

package=$folder/spindrift_${version}_$architecture.deb
dpkg-deb --root-owner-group -Zxz -z1 --build "$root" "$package" >/dev/null
echo "$package"
