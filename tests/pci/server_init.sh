#!/bin/sh
# A guest's first process: mounts the host's /usr and the test's folder, then runs each line from the console.
export PATH=/bin:/lab/bin:/usr/bin:/usr/sbin
/bin/busybox --install -s /bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
chmod 1777 /tmp
# busybox's modprobe would not bring in vfio's IOMMU driver, which is only a soft dependency.
modprobe -a virtio_pci 9pnet_virtio 9p vfio_iommu_type1
mount -t 9p -o trans=virtio,msize=512000,cache=loose,ro usr /usr
mount -t 9p -o trans=virtio,msize=512000,cache=mmap lab /lab
cd /lab || exit

stty -echo
echo "guest is ready"
while read -r command; do
    sh -c "$command" </dev/null
    echo "exit status $?"
done
