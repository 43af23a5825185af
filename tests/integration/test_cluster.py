"""A real Dask cluster of two worker processes, on this machine's loopback."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from distributed import Client, LocalCluster
from helpers import read_files, run_cli, save_frames, simulate_unrelated_frames


@pytest.fixture
def cluster(tmp_path):
    with ExitStack() as stack:
        scheduler = stack.enter_context(
            LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None, protocol="tcp")
        )
        command = sys.executable, "-m", "dask", "worker", scheduler.scheduler_address
        options = "--host 127.0.0.1 --nthreads 1 --no-nanny --no-dashboard --local-directory"
        workers = [
            stack.enter_context(
                subprocess.Popen(
                    [*command, *options.split(), tmp_path / "dask"], stderr=subprocess.DEVNULL
                )
            )
            for _ in range(2)
        ]
        for worker in workers:
            stack.callback(worker.kill)
        with Client(scheduler, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        yield scheduler.scheduler_address, workers


def test_cluster_matches_local_result_after_worker_dies(cluster, tmp_path):
    address, workers = cluster
    for stack in range(6):
        save_frames(
            tmp_path / "scans" / str(stack),
            [frame.image for frame in simulate_unrelated_frames(60)[stack::15]],
        )
    with ThreadPoolExecutor(1) as thread:
        future = thread.submit(
            run_cli,
            "segment",
            tmp_path / "scans",
            "--out",
            tmp_path / "spread",
            "--scheduler",
            address,
        )
        while not (
            future.done() or list((tmp_path / "spread").glob("stacks/*/predictions/*/*.png"))
        ):
            time.sleep(0.01)
        assert not future.done()
        workers[0].kill()
        assert "24 frames" in future.result().stdout
    run_cli("segment", tmp_path / "scans", "--out", tmp_path / "single")
    for command in ("measure", "screen"):
        output_directory = tmp_path / f"spread-{command}"
        run_cli(command, tmp_path / "spread", "--out", output_directory, "--scheduler", address)
        run_cli(command, tmp_path / "single", "--out", tmp_path / f"single-{command}")
        assert read_files(output_directory) == read_files(tmp_path / f"single-{command}")


def test_scheduler_without_workers_is_reported(study, tmp_path, monkeypatch):
    monkeypatch.setattr("subbasal.core.cluster.WORKER_TIMEOUT_S", 0.1)
    with LocalCluster(
        n_workers=0, host="127.0.0.1", dashboard_address=None, protocol="tcp"
    ) as empty:
        options = "--out", tmp_path / "out", "--scheduler", empty.scheduler_address
        assert "no workers" in run_cli("measure", study.path, *options, exit_code=1).stderr
