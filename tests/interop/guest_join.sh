#!/bin/sh
# join ADDRESS/LENGTH GATEWAY: makes a guest forget its last network, and gives it a new Soft-RoCE device on this one.
set -e
if [ -e /sys/class/infiniband/rxe0 ]; then
    rdma link delete rxe0
fi
ip link set eth0 down
ip address flush dev eth0
ip link set eth0 up
ip address add "$1" dev eth0
ip route add default via "$2"
until ping -c 1 -W 1 "$2" >/dev/null 2>&1; do
    sleep 0.1
done
rdma link add rxe0 type rxe netdev eth0
