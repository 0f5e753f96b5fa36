"""Matches a stabilised video to its input in time, since results get trimmed and lose frames.

This is dynamic time warping. Each stabilised frame is compared with a few input frames, and the
Viterbi algorithm picks the path that explains those mismatches with the steadiest step. Where the
pictures do not tell, as in a scene with no depth and nothing moving, frames pair off in order.
"""

import collections
import itertools
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import cv2
import numpy as np

from ovs_jax.metrics.mismatch import UNRELATED, Comparison, Guess
from ovs_jax.runtime.streams import with_neighbors

T = TypeVar("T")

_AREA = 320 * 180  # Pixels in the pictures that are compared.
_LEAST_SIDE = 32  # Pixels.

# Paths are kept for a window of input frames around the best one.
_WINDOW = 128
_BEHIND = 48
_HISTORY = 512  # Stabilised frames. Further back than this, the best path is taken as final.
_SCAN_STRIDE = 4  # Input frames between those that a scan compares.
_SIFT_STRIDE = 16  # Likewise, for those that it may use SIFT on.
_SCAN_PERIOD = 32  # Stabilised frames between two routine scans of the window.
_SCAN_PATIENCE = 16  # After a match, a scan past the window ends at this many unrelated frames.
# Scans are slow, so of a run of stabilised frames that match nothing, only these start one.
_SCANS_WHEN_LOST = (1, 4, 32, 256, 2048)
_MAX_DUPLICATE_DIFFERENCE = 0.5  # The mean over two copies of a frame, in 8-bit levels.

# These are in the units of `Comparison.mismatch`.
_NOISE = 0.15  # Smaller differences between two input frames are no evidence.
_MAX_EVIDENCE = 2.0  # Against an input frame, from one stabilised frame.
_SURPRISE = 0.7  # A rise over the recent mismatches that suggests a jump in time.
_SKIP_COST = 0.4  # For a step that is not the path's rate,
_SKIP_COST_PER_FRAME = 0.2  # with this much for each frame of difference,
_JUMP_COST = 3.0  # up to this. Showing an input frame again in another way costs the same.
_RATE_CHANGE_COST = 2.0
_TRIM_COST = 1.5  # The most for leaving out the input's start, and again for its end.
_OVERHANG_COST = 0.3  # For each stabilised frame before the input's start or after its end.
_START_COSTS = {1: 0.0, 2: 1.0, 3: 1.2, 4: 1.4}  # By rate, in input frames a stabilised frame.


class Timing(NamedTuple):
    """Which input frame each frame of a stabilised video shows."""

    indices: np.ndarray  # (stabilised frames,). They never decrease.
    # (stabilised frames,): false for those before the input's start or after its end. Their indices
    # are those of the input's first or last frame.
    paired: np.ndarray

    def within(self, max_frames: int | None) -> "Timing":
        """Returns the timing of the stabilised frames that show the input's first `max_frames`."""
        count = None if max_frames is None else np.searchsorted(self.indices, max_frames)
        return Timing(self.indices[:count], self.paired[:count])

    def only_paired(self) -> "Timing":
        """Returns the timing of the stabilised video without the frames that the input lacks."""
        return Timing(self.indices[self.paired], self.paired[self.paired])

    def pair_up(
        self, originals: Iterable[T], results: Iterable[T]
    ) -> Iterator[tuple[T | None, T | None]]:
        """Yields each input frame with each stabilised frame that shows it, as `zip_longest` does.

        A frame that the other video lacks comes with None. Stabilised frames past those that the
        timing covers are not read.
        """
        timed = zip(self.indices, self.paired, results, strict=False)
        copies = collections.Counter(self.indices.tolist())
        for index, original in enumerate(originals):
            if not copies[index]:
                yield original, None
            for _, is_paired, result in itertools.islice(timed, copies[index]):
                yield (original if is_paired else None), result


def match_in_time(
    read_originals: Callable[[], Iterable[np.ndarray]], results: Iterable[np.ndarray]
) -> Timing:
    """Finds the input frame that each stabilised frame was made from.

    Videos that have nothing in common get a timing too, so the caller must still register them.

    Args:
        read_originals: Starts a reading of at least one input frame, each 8-bit RGB or grey.
        results: The stabilised frames, likewise, at any size.
    """
    window = _Window(read_originals)
    search = _Search(window)
    paths = _Paths()
    for previous, result, _ in with_neighbors(map(window.shrink, results)):
        mismatches = search.compare(result, paths.predictions())
        evidence = _evidence(mismatches, window.indices)
        paths.extend(window, evidence, is_duplicate=_are_duplicates(previous, result))
        window.move_to(min(paths.predictions()[0], search.closest) - _BEHIND)
    indices = paths.best(window.last_index)
    if _wanders_about_diagonal(indices, window.last_index):
        indices = np.arange(len(indices))

    repeats = np.diff(indices) == 0
    paired = np.ones(len(indices), bool)
    paired[:-1] &= ~(repeats & (indices[1:] == 0))
    paired[1:] &= ~(repeats & (indices[1:] == window.last_index) & (indices[1:] > 0))
    return Timing(indices, paired)


def take_frames(frames: Iterable[T], indices: Iterable[int]) -> Iterator[T]:
    """Yields the frames at indices that never decrease, reading no further than the last."""
    numbered = enumerate(frames)
    for wanted, repeats in itertools.groupby(indices):
        frame = next((frame for index, frame in numbered if index == wanted), None)
        if frame is None:
            return
        yield from (frame for _ in repeats)


class _Window:
    """A stretch of the input's frames, small and grey, that slides forward.

    Attributes:
        indices: The frames that it holds.
        last_index: The input's last frame, once the window has reached it.
    """

    def __init__(self, read: Callable[[], Iterable[np.ndarray]]) -> None:
        self._read = read
        self._stream = iter(read())
        first = next(self._stream)
        height, width = first.shape[:2]
        scale = min((_AREA / (height * width)) ** 0.5, 1)
        self._size = [max(round(side * scale), _LEAST_SIDE) for side in (width, height)]
        self._frames = collections.deque([self.shrink(first)], maxlen=_WINDOW)
        self.indices = range(1)
        self.last_index: int | None = None
        self.move_to(0)

    def __getitem__(self, index: int) -> np.ndarray:
        return self._frames[index - self.indices.start]

    def shrink(self, frame: np.ndarray) -> np.ndarray:
        """Returns an RGB or grey frame in the form of the window's."""
        gray = frame if frame.ndim == 2 else cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
        return cv2.resize(gray, self._size, interpolation=cv2.INTER_AREA)

    def move_to(self, start: int) -> None:
        """Slides forward to begin at `start`, or as far as the input goes."""
        stop = self.indices.stop
        while self.last_index is None and stop < start + _WINDOW:
            frame = next(self._stream, None)
            if frame is None:
                self.last_index = stop - 1
            else:
                self._frames.append(self.shrink(frame))
                stop += 1
        self.indices = range(stop - len(self._frames), stop)

    def beyond(self) -> Iterator[tuple[int, np.ndarray]]:
        """Yields a sample of the later frames with their indices, from a reading of their own."""
        if self.last_index is None:
            later = itertools.islice(enumerate(self._read()), self.indices.stop, None, _SCAN_STRIDE)
            yield from ((index, self.shrink(frame)) for index, frame in later)


class _Search:
    """Chooses the few input frames that each stabilised frame is compared with.

    Attributes:
        closest: The input frame that matched the latest stabilised frame best.
    """

    def __init__(self, window: _Window) -> None:
        self.closest = 0
        self._window = window
        self._guess = Guess(np.eye(3))
        self._recent: collections.deque[float] = collections.deque(maxlen=9)  # Lowest mismatches.
        self._since_scan = 0  # In stabilised frames, as is the next.
        self._since_matched = 0

    def compare(self, result: np.ndarray, predictions: Sequence[int]) -> dict[int, float]:
        """Returns a stabilised frame's mismatches by input frame, or none if it is too bare."""
        comparison = Comparison(result, self._guess)
        if not comparison.has_detail:
            return {}
        mismatches: dict[int, float] = {}
        self._descend(comparison, [*predictions, self.closest + 1], mismatches)

        self._since_scan += 1
        self._since_matched = self._since_matched + 1 if self._is_surprising(mismatches) else 0
        is_lost = self._since_matched in _SCANS_WHEN_LOST
        if is_lost or self._since_scan >= _SCAN_PERIOD:
            self._since_scan = 0
            self._descend(comparison, self._window.indices[::_SCAN_STRIDE], mismatches)
        if is_lost and self._is_surprising(mismatches):
            self._scan_thoroughly(comparison, mismatches)

        lowest = min(mismatches.values())
        if lowest < UNRELATED:
            self._recent.append(lowest)
            self._guess = comparison.guess
            self.closest = min(mismatches, key=mismatches.__getitem__)
        return mismatches

    def _is_surprising(self, mismatches: dict[int, float]) -> bool:
        """Tells whether the best match is clearly worse than those before, or has none before."""
        if not self._recent:
            return True
        return min(mismatches.values()) > statistics.median(self._recent) + _SURPRISE

    def _descend(
        self, comparison: Comparison, starts: Iterable[int], mismatches: dict[int, float]
    ) -> None:
        """Adds the mismatches of `starts`, and then walks downhill from the lowest."""
        held = self._window.indices
        pending = {min(max(index, held[0]), held[-1]) for index in starts}
        while pending:
            for index in sorted(pending - mismatches.keys()):
                mismatches[index] = comparison.mismatch(self._window[index])
            best = min(mismatches, key=mismatches.__getitem__)
            pending = {index for index in (best - 1, best + 1) if index in held}
            pending -= mismatches.keys()

    def _scan_thoroughly(self, comparison: Comparison, mismatches: dict[int, float]) -> None:
        """Tries SIFT on the window, and moves that on if a later frame matches much better."""
        window = self._window
        if min(mismatches.values()) == UNRELATED:
            for index in window.indices[::_SIFT_STRIDE]:
                comparison.mismatch(window[index], thorough=True)  # This improves its guess.
            mismatches.clear()
            self._descend(comparison, window.indices[::_SCAN_STRIDE], mismatches)

        lowest_held = min(mismatches.values())
        lowest, closest = lowest_held, 0
        unrelated_in_a_row = 0
        for index, original in window.beyond():
            mismatch = comparison.mismatch(original, thorough=index % _SIFT_STRIDE < _SCAN_STRIDE)
            if mismatch < lowest:
                lowest, closest = mismatch, index
            unrelated_in_a_row = unrelated_in_a_row + 1 if mismatch == UNRELATED else 0
            if unrelated_in_a_row >= _SCAN_PATIENCE and lowest < UNRELATED:
                break
        if lowest < lowest_held - _SURPRISE:
            window.move_to(closest - _BEHIND)
            mismatches.clear()
            self._descend(comparison, [closest], mismatches)


def _wanders_about_diagonal(indices: np.ndarray, last_index: int | None) -> bool:
    """Tells whether videos of one length start and end together, and part by a frame at most.

    That is no edit, but a stabiliser that blends neighbouring frames, as DIFRINT does.
    """
    if len(indices) - 1 != last_index:
        return False
    offsets = indices - np.arange(len(indices))
    return bool(offsets[0] == offsets[-1] == 0 and np.abs(offsets).max() <= 1)


def _are_duplicates(previous: np.ndarray | None, current: np.ndarray) -> bool:
    if previous is None:
        return False
    return bool(cv2.absdiff(previous, current).mean() < _MAX_DUPLICATE_DIFFERENCE)


def _skip_cost(frames: np.ndarray, most: float) -> np.ndarray:
    """Returns the cost of departing by so many frames from the expected one."""
    return np.minimum(_SKIP_COST + _SKIP_COST_PER_FRAME * frames, most) * (frames > 0)


def _evidence(mismatches: dict[int, float], indices: range) -> np.ndarray:
    """Returns the cost of each of `indices`, interpolated between those that were compared."""
    if not mismatches:
        return np.zeros(len(indices))
    compared, values = np.array(sorted(mismatches.items())).T
    excess = np.clip(values - values.min() - _NOISE, 0, _MAX_EVIDENCE)
    # A frame that was never compared must not win a tie with those that were.
    is_guessed = ~np.isin(indices, compared)
    return np.interp(indices, compared, excess) + _NOISE * is_guessed * excess.any()


class _Paths:
    """The Viterbi algorithm's cheapest path to each state, which is a rate and an input frame."""

    def __init__(self) -> None:
        self._rates = np.array(list(_START_COSTS))
        self._costs = np.zeros((len(self._rates), 0))  # (rates, frames of the window)
        self._settled: list[int] = []  # The input frames of the stabilised frames long past.
        self._windows: list[range] = []  # One for each later stabilised frame.
        self._predecessors: list[np.ndarray] = []  # Flat indices into the `_costs` before.

    def predictions(self) -> list[int]:
        """Returns the next input frame of the best path, and of each other rate's if it is near."""
        if not self._windows:
            return [0]
        lowest = self._costs.min(axis=1)
        following = self._windows[-1].start + self._costs.argmin(axis=1) + self._rates
        order = np.argsort(lowest, kind="stable")
        return following[order][lowest[order] < lowest.min() + _RATE_CHANGE_COST].tolist()

    def extend(self, window: _Window, evidence: np.ndarray, *, is_duplicate: bool) -> None:
        """Adds a stabilised frame to every path.

        Args:
            window: The input frames that it may show.
            evidence: (frames of the window,), the cost of showing each.
            is_duplicate: Whether it looks just like the stabilised frame before.
        """
        indices = np.array(window.indices)
        if self._windows:
            step_costs = self._step_costs(indices, window.last_index, is_duplicate)
            self._costs = self._advance(step_costs) + evidence
        else:
            start_costs = np.array(list(_START_COSTS.values()))[:, None]
            self._costs = start_costs + _skip_cost(indices, _TRIM_COST) + evidence
        self._windows.append(window.indices)
        if len(self._windows) == 2 * _HISTORY:
            self._settled += self._trace_back(self._costs)[:_HISTORY]
            del self._windows[:_HISTORY], self._predecessors[:_HISTORY]

    def best(self, last_index: int | None) -> np.ndarray:
        """Returns the input frame of each stabilised frame, along the cheapest path."""
        if not self._windows:
            return np.zeros(0, int)
        costs = self._costs
        if last_index is not None:
            # This is less than skipping those frames would cost, so it bends no path.
            left_out = last_index - np.array(self._windows[-1])
            costs = costs + np.minimum(_SKIP_COST_PER_FRAME * left_out, _TRIM_COST)
        # The path may since have parted from what was settled, and must still never run backward.
        return np.maximum.accumulate(self._settled + self._trace_back(costs))

    def _trace_back(self, costs: np.ndarray) -> list[int]:
        """Returns the unsettled input frames on the path to the cheapest of the latest states."""
        states = [int(costs.argmin())]
        for predecessors in reversed(self._predecessors):
            states.append(int(predecessors.flat[states[-1]]))
        path = zip(self._windows, reversed(states), strict=True)
        return [window[state % len(window)] for window, state in path]

    def _step_costs(
        self, indices: np.ndarray, last_index: int | None, is_duplicate: bool
    ) -> np.ndarray:
        """Returns the cost (rates, indices, frames of the window before) of every step."""
        before = np.array(self._windows[-1])
        steps = indices[:, None] - before
        costs = _skip_cost(np.abs(steps - self._rates[:, None, None]), _JUMP_COST)
        costs[:, steps == 0] = _SKIP_COST if is_duplicate else _JUMP_COST
        is_at_an_end = (before == 0) | (before == last_index)
        costs[:, (steps == 0) & is_at_an_end] = _OVERHANG_COST
        costs[:, steps < 0] = np.inf
        return costs

    def _advance(self, step_costs: np.ndarray) -> np.ndarray:
        """Returns the least cost (rates, indices) of reaching each state, and notes from where."""
        changed = self._costs.min(axis=0) + _RATE_CHANGE_COST
        own_rates = np.arange(len(self._rates))[:, None]
        from_rates = np.where(changed < self._costs, self._costs.argmin(axis=0), own_rates)
        totals = np.minimum(self._costs, changed)[:, None] + step_costs
        from_frames = totals.argmin(axis=2)
        from_rates = np.take_along_axis(from_rates, from_frames, axis=1)
        from_states = np.ravel_multi_index((from_rates, from_frames), self._costs.shape)
        self._predecessors.append(from_states.astype(np.uint16))
        return totals.min(axis=2)
