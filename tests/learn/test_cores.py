"""Work shared between the calling thread and its helpers."""

import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gravida.learn import make_estimator
from gravida.learn.cores import use_cores


def thread_of(item):
    return item, threading.current_thread()


@pytest.mark.parametrize("n_jobs", [1, 2, 3])
def test_results_come_in_order_from_as_many_threads_as_were_asked_for(n_jobs):
    together = threading.Barrier(n_jobs, timeout=10)
    with use_cores(n_jobs) as spread:
        results = list(spread(lambda k: (together.wait(), thread_of(k))[1], range(6)))
    assert [item for item, _ in results] == list(range(6))
    assert len({thread for _, thread in results}) == n_jobs


def test_no_work_goes_on_after_an_error():
    started, finished = [], []

    def work(item):
        if item == 0:
            raise KeyError
        started.append(item)
        time.sleep(0.02)
        finished.append(item)

    with pytest.raises(KeyError), use_cores(2) as spread:
        list(spread(work, range(1000)))
    assert started == finished
    assert len(finished) < 500


def test_helpers_end_with_the_thread_that_they_helped():
    used = []

    def job():
        with use_cores(2) as spread:
            used.extend(thread for _, thread in spread(thread_of, range(2)))

    threading.Thread(target=job).start()
    while len(used) < 2:
        time.sleep(0.01)
    for thread in used:
        thread.join(10)
        assert not thread.is_alive()


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot fork")
def test_a_forked_child_gets_helpers_of_its_own():
    program = """
import multiprocessing
from gravida.learn.cores import use_cores

def total():
    with use_cores(2) as spread:
        return sum(spread(abs, [-1, -2]))

total()
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply_async(total).get(20))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "3\n"


@pytest.mark.parametrize("paper", [False, True])
def test_many_rows_give_one_model_on_any_number_of_cores(simulate, paper):
    X, y = simulate(90_000)
    X[::7, 1] = np.nan
    one, *others = (
        make_estimator("elm", paper=paper, n_jobs=n_jobs).fit(X, y).predict_proba(X)
        for n_jobs in (1, 2, 3)
    )
    for other in others:
        assert_array_equal(one, other)
