# Starts a Slurm of one node in fresh namespaces, and runs "$@" beside it. $0 is a scratch folder.
set -eu
PATH=$PATH:/usr/sbin:/sbin
hostname node
ip link set lo up
ip address add 192.0.2.1/32 dev lo # name look-ups fail on a host that has only a loopback address
printf '127.0.0.1 localhost\n192.0.2.1 node\n' >"$0/hosts"
mount --bind "$0/hosts" /etc/hosts
mount -t tmpfs tmpfs /dev/shm
export SLURM_CONF=$0/slurm.conf
cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=node
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
MailProg=/bin/true
TmpFS=$0
StateSaveLocation=$0/state
SlurmdSpoolDir=$0/spool
SlurmctldPidFile=$0/slurmctld.pid
SlurmdPidFile=$0/slurmd.pid
NodeName=node CPUs=64 State=IDLE
PartitionName=all Nodes=node Default=YES
END
mkdir "$0/state" "$0/spool"
slurmctld -D >"$0/log" 2>&1 &
slurmd -D >>"$0/log" 2>&1 &
for _ in $(seq 300); do
	if scontrol show node 2>/dev/null | grep -q 'SlurmdStartTime=[0-9]'; then
		"$@"
		exit
	fi
	kill -0 $! 2>/dev/null || break
	sleep 0.1
done
echo "Slurm did not start"
cat "$0/log"
exit 1
