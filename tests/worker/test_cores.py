import threading
from concurrent.futures import ThreadPoolExecutor

from driftfit.worker.cores import Cores


def test_a_thread_past_the_share_waits_until_the_share_grows():
    share, asked, entered = [1], threading.Event(), threading.Event()
    cores = Cores(lambda: asked.set() or share[0])

    def second():
        with cores.hold():
            entered.set()

    with ThreadPoolExecutor(1) as pool, cores.hold():
        assert not asked.is_set(), "the first thread need not ask"
        pool.submit(second)
        assert asked.wait(60)
        assert not entered.wait(0.3)
        share[0] = 2
        assert entered.wait(60)


def test_as_many_threads_compute_at_once_as_the_share_and_no_more():
    cores, together, inside, counts = Cores(lambda: 3), threading.Barrier(3), [], []

    def work(_):
        with cores.hold():
            inside.append(None)
            counts.append(len(inside))
            together.wait(60)
            inside.pop()

    with ThreadPoolExecutor(9) as pool:
        list(pool.map(work, range(9)))
    assert max(counts) == 3
