"""Jobs in two threads at once, and in a forked child."""

import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from hands import hands
from threadpoolctl import threadpool_info, threadpool_limits

import itk_pgreg
from itk_pgreg.compute.workers import Workers


def blas_threads(*_):
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def test_blas_is_held_until_the_last_job_ends_in_whichever_thread():
    with ThreadPoolExecutor(1) as thread:  # once it has ended, any other may set the limits
        original = thread.submit(threadpool_limits, 3, "blas").result()
    before, first, second = blas_threads(), ExitStack(), ExitStack()
    with ThreadPoolExecutor(1) as other:
        first.enter_context(Workers(1))
        workers = other.submit(second.enter_context, Workers(2)).result()
        first.close()
        during = other.submit(workers.map, blas_threads, range(2)).result()
        other.submit(second.close).result()
    after = blas_threads()
    with ThreadPoolExecutor(1) as thread:
        thread.submit(original.restore_original_limits)
    assert during == [{1}, {1}] and after == before


def job(folder, observer=None):
    """The stored fits of a registration, and an image resampled by ITK's own threads."""
    images = hands(3, size=96, spread=0.5)[0]
    atlas = itk_pgreg.register(images, output=folder, sample=2, relearn=False, threads=2, observer=observer)
    atlas.warp_image(images["hand_0"], "hand_0").tofile(folder / "fits/warped")
    return stored(folder)


def stored(folder):
    return {path.name: path.read_bytes() for path in (folder / "fits").iterdir() if path.name != "sources.json"}


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_two_threads_at_once_and_a_child_forked_afterwards_give_one_result(tmp_path):
    together = threading.Barrier(2, timeout=300)

    def in_step(progress):
        if progress.done == 0:
            together.wait()

    with ThreadPoolExecutor(2) as threads:
        first, second = threads.map(job, [tmp_path / "first", tmp_path / "second"], [in_step] * 2)
    child = multiprocessing.get_context("fork").Process(target=job, args=[tmp_path / "child"], daemon=True)
    child.start()
    child.join(300)
    assert child.exitcode == 0 and first == second == stored(tmp_path / "child")
