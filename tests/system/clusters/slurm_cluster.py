"""A real Slurm of one node, which keeps all its files in one folder."""

import os
import subprocess
from pathlib import Path

from namespace import wait_until

# A requeued job waits for its credential to expire, by default for two minutes.
CONFIG = """\
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket,cred_expire=5
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
TmpFS={folder}/tmp
MailProg=/bin/true
ProctrackType={tracking}
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
KillWait=10
NodeName=node NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=2
PartitionName=graceful Nodes=node Default=YES PriorityTier=1 GraceTime=30
PartitionName=abrupt Nodes=node PriorityTier=1 GraceTime=0
PartitionName=urgent Nodes=node PriorityTier=2 PreemptMode=OFF
"""


class Cluster:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.daemons: list[subprocess.Popen[bytes]] = []
        inherited = {key: text for key, text in os.environ.items() if "SLURM" not in key}
        self.environment = {**inherited, "SLURM_CONF": str(folder / "slurm.conf")}

    def start(self) -> None:
        for name in "state", "spool", "tmp":
            (self.folder / name).mkdir()
        tracking = os.environ.get("FERMATA_PROCTRACK", "proctrack/linuxproc")
        config = CONFIG.format(folder=self.folder, tracking=tracking)
        (self.folder / "slurm.conf").write_text(config)
        key = self.folder / "munge.key"
        key.touch(0o600)
        key.write_bytes(os.urandom(128))
        files = [f"--{name}-file={self.folder}/munge.{name}" for name in ("key", "pid", "seed")]
        socket = self.folder / "munge.socket"
        self.start_daemon("munged", "--foreground", "--force", f"--socket={socket}", *files)
        wait_until(socket.exists, self.logs)
        self.start_daemon("slurmctld", "-D", "-c")
        self.start_daemon("slurmd", "-D", "-N", "node")
        wait_until(lambda: "idle" in self.run("sinfo", "-h", "-o", "%T"), self.logs)

    def start_daemon(self, *command: str) -> None:
        with (self.folder / f"{command[0]}.log").open("wb") as log:
            self.daemons.append(
                subprocess.Popen(command, stdout=log, stderr=log, env=self.environment)
            )

    def cancel_all(self) -> None:
        self.run("scancel", "--user=root")
        wait_until(lambda: not self.run("squeue", "-h"), self.logs)

    def stop(self) -> None:
        for daemon in reversed(self.daemons):
            daemon.terminate()
            daemon.wait()

    def logs(self) -> str:
        return "\n".join(log.read_text() for log in self.folder.glob("*.log"))

    def run(self, *command: str | Path, cwd: Path | None = None) -> str:
        output = subprocess.check_output(command, env=self.environment, cwd=cwd, text=True)
        return output.strip()

    def field(self, job: str, name: str) -> str:
        return self.run("squeue", "-h", "--states=all", "--jobs", job, "--Format", name)
