# Turns fresh network, mount and PID namespaces into three hosts on a switch, and runs "$@" on the first.
# $0 is a scratch folder. Nothing outside the namespaces changes, and all of it ends with this process.
set -eu
PATH=$PATH:/usr/sbin:/sbin
mount -t tmpfs tmpfs /run
mount -t tmpfs tmpfs /dev/shm # its files are named by process numbers, which other launches have too
echo 127.0.0.1 localhost >"$0/hosts"
ip link add switch up type bridge
for n in 1 2 3; do
	echo "192.0.2.$n host$n" >>"$0/hosts"
	mkdir "$0/host$n"
	ip netns add host$n
	ip link add port$n up master switch type veth peer name cable netns host$n
	ip -n host$n -batch - <<-END
		address add 192.0.2.$n/24 dev cable
		link set cable up
		link set lo up
	END
done
mount --bind "$0/hosts" /etc/hosts

# The launchers' remote shell: login [OPTION...] HOST WORD...
cat >"$0/login" <<'END'
#!/bin/sh
while [ "${1#-}" != "$1" ]; do shift; done
host=$1
shift
export TMPDIR="${0%/*}/$host"
exec ip netns exec "$host" unshare --uts --ipc sh -c "hostname $host && mount -t tmpfs tmpfs /dev/shm && $*"
END
chmod +x "$0/login"
export FANFOLD_MPITEST_HOSTS=1
ip netns exec host1 unshare --uts sh -c 'hostname host1 && exec "$@"' - "$@"
exit # so that this shell stays process 1, and the launcher is an ordinary one
