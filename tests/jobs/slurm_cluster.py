"""A one-node Slurm cluster on loopback that lives in a folder of its own."""

import contextlib
import getpass
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

MAX_ARRAY_SIZE = 3
SEARCH_PATH = f"{os.environ['PATH']}:/usr/sbin"


class UnavailableError(Exception):
    """Slurm is not installed, or cannot start here."""


def free_ports(count):
    with contextlib.ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]


def configuration(home):
    controller_port, node_port = free_ports(2)
    return f"""
        ClusterName=test
        SlurmctldHost={socket.gethostname().partition(".")[0]}(127.0.0.1)
        SlurmctldPort={controller_port}
        SlurmdPort={node_port}
        CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
        SlurmUser={getpass.getuser()}
        SlurmdUser={getpass.getuser()}
        AuthInfo=socket={home}/munge.socket
        StateSaveLocation={home}/state
        SlurmdSpoolDir={home}/spool
        SlurmctldPidFile={home}/slurmctld.pid
        SlurmdPidFile={home}/slurmd.pid
        ProctrackType=proctrack/linuxproc
        TaskPlugin=task/none
        MpiDefault=none
        MailProg=/bin/true
        SelectType=select/cons_tres
        SelectTypeParameters=CR_CPU_Memory
        DefMemPerCPU=100
        SchedulerParameters=batch_sched_delay=0,sched_interval=1
        SlurmdParameters=config_overrides
        MaxArraySize={MAX_ARRAY_SIZE}
        NodeName=node NodeAddr=127.0.0.1 CPUs={MAX_ARRAY_SIZE} RealMemory=1000
        PartitionName=all Nodes=node Default=YES State=UP
    """.replace("\n        ", "\n")


@contextlib.contextmanager
def daemon(command, env, log):
    with log.open("a") as output:
        process = subprocess.Popen(command, env=env, stdout=output, stderr=output)
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(10)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def wait_for(is_ready, daemons, log):
    deadline = time.monotonic() + 40
    while not is_ready():
        if time.monotonic() > deadline or any(process.poll() is not None for process in daemons):
            raise UnavailableError(f"Slurm did not start:\n{log.read_text()[-2000:]}")
        time.sleep(0.1)


@contextlib.contextmanager
def running_cluster():
    """Gives the environment variables that lead to the cluster."""
    for program in ("munged", "slurmctld", "slurmd", "sbatch"):
        if not shutil.which(program, path=SEARCH_PATH):
            raise UnavailableError(f"{program} is not installed")
    with contextlib.ExitStack() as stack:
        # Not under pytest's folder, whose path may be too long for a socket.
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm-")))
        (home / "slurm.conf").write_text(configuration(home))
        (home / "munge.key").touch(0o600)
        (home / "munge.key").write_bytes(os.urandom(128))
        variables = {"SLURM_CONF": str(home / "slurm.conf")}
        env = {**os.environ, **variables, "PATH": SEARCH_PATH}
        log = home / "daemons.log"
        daemons = []

        def start(*command):
            daemons.append(stack.enter_context(daemon(command, env, log)))

        def node_is_idle():
            states = subprocess.run(["sinfo", "-ho%T"], env=env, capture_output=True, check=False)
            return states.stdout.strip() == b"idle"

        files = [f"--{kind}-file={home}/munge.{kind}" for kind in ("key", "pid", "seed")]
        start("munged", "--foreground", "--force", f"--socket={home}/munge.socket", *files)
        wait_for((home / "munge.socket").exists, daemons, log)
        start("slurmctld", "-D")
        start("slurmd", "-D", "-N", "node")
        wait_for(node_is_idle, daemons, log)
        stack.callback(subprocess.run, ["scancel", "--partition=all"], env=env, check=False)
        yield variables
