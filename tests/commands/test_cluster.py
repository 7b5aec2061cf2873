"""Against a real Dask scheduler and worker processes on loopback."""

import os
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest
from dicom_files import write_dicom
from distributed import Client, LocalCluster
from hands import table

import itk_pgreg
from itk_pgreg.compute import remote
from itk_pgreg.compute.workers import Workers
from itk_pgreg.interop.dask_executor import DaskExecutor

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def address():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options) as cluster:
        yield cluster.scheduler_address


def assert_same(first, second):
    assert [(row.image, row.status) for row in first.rows] == [(row.image, row.status) for row in second.rows]
    for row in first.fitted:
        np.testing.assert_array_equal(first.fit(row.image).warp.positions(), second.fit(row.image).warp.positions())


def test_commands_give_the_local_result(pgreg, study, address, tmp_path):
    (tmp_path / "archive").mkdir()
    write_dicom(tmp_path / "archive" / "IM0001", np.arange(1200, dtype=np.uint16).reshape(30, 40))
    for name, options in ("local", []), ("remote", ["--scheduler", address]):
        pgreg("register", study[0] / "images", "-o", tmp_path / name, "--sample", 8, *options)
        pgreg("convert", tmp_path / "archive", "-o", tmp_path / f"{name}-nrrd", *options)
        pgreg("match", study[0] / "new", study[0] / "new", "-o", tmp_path / f"{name}.csv", *options)
    assert_same(itk_pgreg.load(tmp_path / "local"), itk_pgreg.load(tmp_path / "remote"))
    assert (tmp_path / "local-nrrd/IM0001.nrrd").read_bytes() == (tmp_path / "remote-nrrd/IM0001.nrrd").read_bytes()
    assert table(tmp_path / "local.csv") == table(tmp_path / "remote.csv")


def test_a_killed_worker_loses_nothing(study, address, tmp_path):
    atlas, images = itk_pgreg.load(study[0] / "atlas"), study[0] / "images"
    with Client(address, set_as_default=False) as client:
        victims = list(client.run(os.getpid).values())[:1]

    def kill(progress):
        if progress.stage == "fit" and progress.done >= 5 and victims:
            os.kill(victims.pop(), signal.SIGKILL)

    with DaskExecutor(address) as executor:
        result = atlas.label(images, output=tmp_path / "out", executor=executor, observer=kill)
    assert not victims and len(list((tmp_path / "out" / "transforms").iterdir())) == 24
    assert_same(atlas.label(images), result)


def test_any_executor_is_sent_the_job_only_until_its_workers_have_it():
    class Counting(ProcessPoolExecutor):
        with_job = 0

        def submit(self, function, *arguments):
            self.with_job += len(arguments) > 2
            return super().submit(function, *arguments)

    with Counting(1, get_context("spawn")) as executor, Workers(executor=executor) as workers:
        assert list(workers.distribute(abs, range(0, -200, -1))) == list(range(200))
    assert executor.with_job == 1


def test_items_that_a_new_worker_turns_down_go_again_together():
    class Joined(Executor):
        """From the 40th item, a worker takes everything and never keeps the job."""

        def __init__(self):
            self.with_job = []

        def submit(self, function, key, item, *job):
            self.with_job += [item] * bool(job)
            future = Future()
            future.set_result(function(key if job or item < 40 else "another", item, *job))
            return future

    with Workers(executor=(executor := Joined())) as workers:
        results = workers.distribute(abs, range(80))
        assert [next(results) for _ in range(41)] == list(range(41))
        assert executor.with_job == [0, *range(40, 80)]
        assert list(results) == list(range(41, 80))


def test_a_job_that_stops_withdraws_its_items():
    sent, release = [], threading.Event()

    class Busy(ThreadPoolExecutor):
        def submit(self, function, key, item, *job):
            if item == 10:
                super().submit(release.wait)
            sent.append(super().submit(function, key, item, *job))
            return sent[-1]

    with Busy(1) as executor:
        with Workers(executor=executor) as workers:
            assert list(zip(range(10), workers.distribute(abs, range(99)))) == [(k, k) for k in range(10)]
        release.set()
    assert len(sent) > 15 and all(future.cancelled() for future in sent[11:])


def test_a_worker_of_another_version_is_named(pgreg, study, address, tmp_path, monkeypatch):
    monkeypatch.setattr(remote, "__version__", "0.0")
    said = pgreg("label", study[0] / "atlas", study[0] / "new", "-o", tmp_path, "--scheduler", address, status=1).err
    assert "cannot run the job: it has itk-pgreg" in said and said.count("\n") == 1


def test_a_scheduler_that_is_lost_gets_one_line(study, tmp_path):
    options = {"n_workers": 0, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options) as cluster:
        address = cluster.scheduler_address
        words = "label", study[0] / "atlas", study[0] / "new", "-o", tmp_path, "--scheduler", address
        process = subprocess.Popen([sys.executable, "-m", "itk_pgreg", *words], stderr=subprocess.PIPE, text=True)
        while not cluster.scheduler.tasks:
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.05)
    assert process.communicate()[1] == f"pgreg: the Dask scheduler at {address} was lost\n" and process.returncode == 1


def test_an_unreachable_scheduler_is_reported(pgreg, study, tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        said = pgreg(
            "label", study[0] / "atlas", study[0] / "new", "-o", tmp_path / "out", "--scheduler", address, status=2
        )
    assert f"no Dask scheduler answers at {address}" in said.err and not (tmp_path / "out").exists()
