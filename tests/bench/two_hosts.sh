#!/bin/sh
# two_hosts.sh SERVER CLIENT: runs each command in a network namespace, as 198.51.100.1 and .2, and
# prints what the client does. It has to be started in network and mount namespaces of its own.
set -e
# UCX finds interfaces in /sys, which shows the namespace that has mounted it.
mount -t sysfs sysfs /sys
unshare -nm sh -c 'mount -t sysfs sysfs /sys && exec sleep 600' &
other=$!
trap 'kill $other' EXIT
until grep -qx sleep /proc/$other/comm; do sleep 0.01; done
ip link add name veth type veth peer name veth netns $other
ready() {
	echo "ip link set lo up; ip address add 198.51.100.$1/24 dev veth; ip link set veth up"
}
sh -ec "$(ready 1)"
nsenter -t $other -n sh -ec "$(ready 2)"
until ip link show veth | grep -q 'state UP' && nsenter -t $other -n ip link show veth | grep -q 'state UP'; do
	sleep 0.01
done
sh -c "$1" >/dev/null &
until ss -Hltn | grep -q .; do sleep 0.01; done
nsenter -t $other -n -m sh -c "$2"
wait $!
