#!/bin/sh
# Process 1 of a testbed: makes the machine's shared places private, then runs the command.
# Usage: enter.sh FOLDER HOSTNAME ADDRESS COMMAND...
set -eu
[ $$ = 1 ] || { echo "enter.sh runs only as the first process of new namespaces" >&2 && exit 1; }
folder=$1 name=$2 address=$3
shift 3

echo "$name" >/proc/sys/kernel/hostname
ip link set lo up
ip address add "$address/32" dev lo

for place in /run /etc/systemd /var/log /var/lib/kubelet /var/lib/cni /var/lib/winddown; do
  mkdir -p "$place"
  mount -t tmpfs -o mode=755 tmpfs "$place"
done
ln -s "$folder" /run/testbed

# Only the network's settings belong to the namespace; the rest would change the whole machine.
mount --bind /proc/sys /proc/sys
mount --bind /proc/sys/net /proc/sys/net
mount -o remount,bind,ro /proc/sys
# A kubelet writes these unless they already have its values, so cover them with files that do.
for pair in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  cover=$(mktemp /run/sysctl.XXXXXX)
  echo "${pair#*=}" >"$cover"
  mount --bind "$cover" "/proc/sys/${pair%=*}"
done

cgroups=/sys/fs/cgroup
if [ -e $cgroups/cgroup.controllers ]; then
  umount -l $cgroups
  mount -t cgroup2 cgroup2 $cgroups
  # A group that hands controllers down may hold no process itself.
  mkdir $cgroups/init
  echo $$ >$cgroups/init/cgroup.procs
  sed 's/[^ ][^ ]*/+&/g' $cgroups/cgroup.controllers >$cgroups/cgroup.subtree_control
else
  umount -l $cgroups
  mount -t tmpfs tmpfs $cgroups
  cut -d: -f2 /proc/self/cgroup | grep . | while read -r controllers; do
    place=$cgroups/${controllers#name=}
    case $controllers in name=*) controllers=none,$controllers ;; esac
    mkdir "$place"
    mount -t cgroup -o "$controllers" cgroup "$place"
  done
fi
mount --make-rshared /

# No exec: this shell stays to reap the orphans that container shims leave.
"$@" || exit
