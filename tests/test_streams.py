"""Readings that share one decode, and queues that spill to disk."""

import itertools
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from ovs_jax.runtime.spool import Backlog
from ovs_jax.runtime.streams import read_once, zip_results


@pytest.mark.parametrize(("lead", "readings"), [(0, 1), (4, 1), (6, 2), (30, 2)])
def test_a_reader_shares_the_reading_until_it_falls_too_far_behind(lead, readings):
    started = []
    read = read_once(lambda: started.append(1) or iter(range(20)), kept=6)
    first, second = read(), read()
    ahead, behind = list(itertools.islice(first, lead)), []
    for early, late in itertools.zip_longest(first, second):
        ahead += [] if early is None else [early]
        behind.append(late)
    assert ahead == behind == list(range(20))
    assert len(started) == readings


@pytest.mark.parametrize("kept", [3, 5000])
def test_readers_on_threads_each_get_every_item(kept):
    read = read_once(lambda: (item for item in range(3000)), kept)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: list(read()), range(4))) == [list(range(3000))] * 4


def test_a_long_backlog_keeps_its_order_and_little_in_memory():
    alive, backlog, popped = weakref.WeakValueDictionary(), Backlog(), []
    for number in range(3000):
        backlog.append(alive.setdefault(number, np.array(number)))
        if number % 3 == 0:
            popped.append(int(backlog.pop()))
    assert len(alive) <= 513
    popped += [int(backlog.pop()) for _ in range(2000)]
    assert popped == list(range(3000))


def test_a_stages_results_meet_their_items_however_far_it_reads_ahead():
    pairs = zip_results(lambda items: [-item for item in items], range(2000), keep=str)
    assert list(pairs) == [(str(number), -number) for number in range(2000)]


@pytest.mark.parametrize(
    ("stage", "message"),
    [
        (lambda items: itertools.islice(items, 2), "fewer"),
        (lambda items: [0], "before it had read"),
    ],
)
def test_a_stage_that_is_out_of_step_with_its_items_is_an_error(stage, message):
    with pytest.raises(ValueError, match=message):
        list(zip_results(stage, range(3)))
