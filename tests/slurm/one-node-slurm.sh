#!/usr/bin/env bash
# Run a real one-node SLURM for tests, with four fake GPUs and no systemd, cgroups or accounting.
#   one-node-slurm.sh install | start | exec CMD... | stop        (as root, on Debian)
# SLURM runs in a network namespace that has only loopback, so clients must go through `exec`.
# This also imitates compute nodes without internet access. /etc/slurm is left untouched, so every
# test also covers a site that sets SLURM_CONF.
set -euo pipefail
D=${SLURM_TEST_DIR:-${TMPDIR:-/tmp}/shapebias-slurm}  # Unix socket paths must be short.
NS=${SLURM_TEST_NS:-shapebias-slurm}
HOST=$(hostname -s)
export SLURM_CONF=$D/slurm.conf PATH=$PATH:/usr/sbin:/sbin

inside() { nsenter --net="/run/netns/$NS" "$@"; }
alive() {
  local pid
  pid=$(cat "$D/$1.pid" 2>/dev/null) && [ "$(cat "/proc/$pid/comm" 2>/dev/null)" = "$1" ] &&
    ! grep -q '^State:.Z' "/proc/$pid/status" 2>/dev/null
}
dead() { ! alive "$1"; }
node_up() { inside sinfo -h -o %t | grep -qE '^(idle|mix|alloc)$'; }
queue_empty() { [ -z "$(inside squeue -h)" ]; }
await() {
  local what=$1; shift
  for _ in $(seq 300); do "$@" >/dev/null 2>&1 && return; sleep 0.2; done
  echo "timed out waiting for $what; see $D/log" >&2
  return 1
}

configure() {
  cat > "$D/slurm.conf" <<CONF
ClusterName=test
SlurmctldHost=$HOST(127.0.0.1)
SlurmctldPort=16817
SlurmdPort=16818
SlurmUser=root
SlurmdUser=root
AuthType=auth/munge
AuthInfo=socket=$D/munge.sock
StateSaveLocation=$D/state
SlurmdSpoolDir=$D/spool
SlurmctldPidFile=$D/slurmctld.pid
SlurmdPidFile=$D/slurmd.pid
SlurmctldLogFile=$D/log/slurmctld.log
SlurmdLogFile=$D/log/slurmd.log
MailProg=/bin/true
MpiDefault=none
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
# Without cgroups, memory and GPUs are scheduled but not enforced.
ProctrackType=proctrack/pgid
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
# Use the node's description below, because it claims more than the real hardware has.
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=2
ReturnToService=2
KillWait=30
MinJobAge=3600
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
GresTypes=gpu
NodeName=$HOST NodeAddr=127.0.0.1 CPUs=32 RealMemory=128000 Gres=gpu:fake:4 State=UNKNOWN
PartitionName=DEFAULT Nodes=$HOST MaxTime=INFINITE DefMemPerCPU=1000 State=UP
PartitionName=cpu Default=YES PriorityTier=2 PreemptMode=OFF
PartitionName=gpu PriorityTier=2 PreemptMode=OFF
PartitionName=hidden PriorityTier=2 PreemptMode=OFF Hidden=YES
PartitionName=requeue PriorityTier=1 PreemptMode=REQUEUE
PartitionName=cancel PriorityTier=1 PreemptMode=CANCEL
CONF
  echo "Name=gpu Type=fake File=$D/dev/gpu[0-3]" > "$D/gres.conf"
  for i in 0 1 2 3; do [ -e "$D/dev/gpu$i" ] || mknod "$D/dev/gpu$i" c 1 3; done  # like /dev/null
}

install() {
  for program in slurmctld slurmd munged ip; do
    command -v $program >/dev/null && continue
    apt-get update -q
    DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends slurm-wlm munge iproute2
    return
  done
}

start() {
  mkdir -p "$D"/{state,spool,log,dev}
  if [ ! -e "/run/netns/$NS" ]; then
    ip netns add "$NS"
    inside ip link set lo up
    inside ip addr add 127.0.0.2/8 dev lo  # getaddrinfo(AI_ADDRCONFIG) needs a second address.
  fi
  alive slurmctld || configure
  [ -f "$D/munge.key" ] || mungekey --create --keyfile="$D/munge.key"
  alive munged || inside munged --force --key-file="$D/munge.key" --socket="$D/munge.sock" \
    --pid-file="$D/munged.pid" --log-file="$D/log/munged.log" --seed-file="$D/munge.seed"
  alive slurmctld || inside slurmctld -c
  alive slurmd || inside slurmd
  await "the node" node_up
  inside sinfo -o '%P %t %c %m %G'
}

stop() {
  if alive slurmctld; then
    inside scancel --user=root || true
    await "jobs to end" queue_empty || true
  fi
  for daemon in slurmd slurmctld munged; do
    if alive $daemon; then kill "$(cat "$D/$daemon.pid")"; await "$daemon to stop" dead $daemon; fi
  done
  [ ! -e "/run/netns/$NS" ] || ip netns delete "$NS"
}

case ${1:-} in
  install | start | stop) "$1" ;;
  exec) shift; SHAPEBIAS_TEST_CLUSTER=1 exec nsenter --net="/run/netns/$NS" "$@" ;;
  *) echo "usage: $0 install | start | exec CMD... | stop" >&2; exit 2 ;;
esac
