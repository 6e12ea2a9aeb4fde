#!/bin/sh
# A guest's first process: loads Soft-RoCE, then runs each line that arrives on the console.
export PATH=/usr/bin:/bin
/bin/busybox --install -s /bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
for module in /modules/*.ko; do
    insmod "$module"
done

echo 0 >/proc/sys/net/ipv6/conf/eth0/accept_dad
echo 0 >/proc/sys/net/ipv6/conf/eth0/router_solicitations
ip link set lo up
ip link set eth0 up

stty -echo
echo "guest is ready"
while read -r command; do
    sh -c "$command" </dev/null
    echo "exit status $?"
done
