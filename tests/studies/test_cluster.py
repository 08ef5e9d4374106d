"""Studies on a real Dask scheduler and two workers, all on loopback."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import closing

import psutil
import pytest

import glmmbench

pytest.importorskip("distributed")

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


class Cluster:
    """Each process has a folder of its own."""

    def __init__(self, folders):
        self.folders, self.processes = folders, []

    def start(self, *arguments):
        folder = self.folders.mktemp("dask")
        command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK]
        with (folder / "log").open("w") as log:
            variables = os.environ | {"TMPDIR": str(folder)}
            self.processes.append(subprocess.Popen(command, cwd=folder, env=variables, stdout=log, stderr=log))
        return self.processes[-1]

    def start_scheduler(self):
        file = self.folders.mktemp("address") / "scheduler.json"
        self.scheduler = self.start("scheduler", "--port", "0", "--scheduler-file", str(file))
        wait_for(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def start_worker(self):
        return self.start("worker", self.address, "--nthreads", "1", "--no-nanny")

    def close(self):
        for process in reversed(self.processes):
            process.kill()
            process.wait()


@pytest.fixture
def cluster(tmp_path_factory):
    with closing(Cluster(tmp_path_factory)) as cluster:
        cluster.start_scheduler()
        yield cluster


def is_fitting(worker):
    return len(psutil.Process(worker.pid).children()) >= 2


def test_killing_a_worker_loses_nothing_and_counts_nothing_twice(desk, cluster):
    study = ["simulate", "./normal", "--replicates", "150"]
    desk.run(*study, "-m", "average.py", "--name", "local", "--workers", "1")
    client = desk.start(*study, "-m", "average.py:pause=0.03", "--name", "dask", "--scheduler", cluster.address)
    try:
        assert "Waiting" in client.stdout.readline()
        (desk.folder / "average.py").unlink()  # the workers can have it from the client alone
        victim, _ = cluster.start_worker(), cluster.start_worker()
        wait_for(lambda: desk.lines("dask") and is_fitting(victim))
        orphans = psutil.Process(victim.pid).children()
        victim.kill()
        assert len(desk.lines("dask")) < 150
        output = client.communicate(timeout=300)[0]
    finally:
        client.kill()
    assert client.returncode == 0, output
    assert desk.estimates("dask") == desk.estimates("local")
    assert all(line["shared_load"] for line in desk.lines("dask"))
    wait_for(lambda: all(not orphan.is_running() or orphan.status() == psutil.STATUS_ZOMBIE for orphan in orphans))


def test_power_from_python_is_the_same_on_the_cluster(cluster):
    cluster.start_worker()
    study = ("y ~ cover", "20 plots; cover = normal(50, 10)", "mean = 5; cover = +2%")
    there = glmmbench.power(*study, sizes=[10, 20], replicates=20, scheduler=cluster.address)
    here = glmmbench.power(*study, sizes=[10, 20], replicates=20, workers=2)
    lines = [
        [json.loads(line)["p"] for line in (own.folder / "replicates.jsonl").read_text().splitlines()]
        for own in (there, here)
    ]
    assert lines[0] == lines[1]
    assert len(set(lines[0])) == 80
    assert there.table.equals(here.table)


@pytest.mark.slow
def test_a_study_that_loses_its_scheduler_is_resumed_elsewhere(desk, cluster):
    cluster.start_worker()
    study = ["simulate", "./normal", "--replicates", "300", "-m", "average.py:pause=0.02", "--name", "a"]
    client = desk.start(*study, "--scheduler", cluster.address)
    try:
        wait_for(lambda: desk.lines("a"))
        cluster.scheduler.kill()
        output = client.communicate(timeout=300)[0]
    finally:
        client.kill()
    assert (client.returncode, "lost its cluster" in output, "Traceback" in output) == (2, True, False), output
    kept = desk.lines("a")
    desk.run(*study, "--resume")
    assert [line["replicate"] for line in desk.lines("a")] == list(range(300))
    assert all(line in desk.lines("a") for line in kept)


@pytest.mark.slow
def test_a_scaling_study_runs_on_the_cluster(desk, cluster):
    cluster.start_worker()
    desk.run(
        "scale", "./normal", "-m", "average.py", "--sizes", "25,100", "--name", "a", "--scheduler", cluster.address
    )
    assert [(line["rows"], line["shared_load"]) for line in desk.lines("a", "sizes")] == [(25, True), (100, True)]


@pytest.mark.slow
def test_an_address_without_a_scheduler_is_bad_input(desk):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        output = desk.run("simulate", "./normal", "-m", "average.py", "--scheduler", address, status=2)
    assert "No Dask scheduler answers" in output
    assert "Traceback" not in output
