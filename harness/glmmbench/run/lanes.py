"""Measure a plan's fits one at a time, while a second worker is already setting up.

Importing and compiling use one core, and on a fresh install take longer than all the fits. So one lane works from the
front of the plan and another from its back, where the methods share no code to compile. A timed fit pauses the other.
"""

import time
from collections import deque
from collections.abc import Callable, Generator, Sequence

from glmmbench.results.records import Pair, RunSettings
from glmmbench.run.plan import Plan
from glmmbench.run.processes.worker import Outcome, Worker, with_diagnosis

_WAIT_SECONDS = 0.01


def pair_name(pair: Pair) -> str:
    return f"{pair[0]}/{pair[1]} by {pair[2]}"


def measure_pairs(
    plan: Plan, pairs: Sequence[Pair], settings: RunSettings, show: Callable[[str], None]
) -> Generator[tuple[Pair, Outcome], None, None]:
    """Each pair with its outcome, as they finish. Closing the iterator ends the workers."""
    waiting = deque(pairs)
    ends = [waiting.popleft] if plan.keeps_order or settings.threads == 1 else [waiting.popleft, waiting.pop]
    lanes: dict[int, tuple[Pair, Worker]] = {}

    def take_next(lane: int) -> None:
        pair = ends[lane]() if waiting else None
        if lane in lanes and (pair is None or pair[2] != lanes[lane][0][2]):
            lanes.pop(lane)[1].close()
        if pair is not None:
            case, model, method = pair
            worker = lanes[lane][1] if lane in lanes else Worker(plan.entrants[method].spec, settings)
            lanes[lane] = pair, worker
            worker.begin(plan.cases[case].models[model])

    try:
        for end in range(len(ends)):
            take_next(end)
        while lanes:
            # The back lane's set-ups are the long ones, so it is never kept waiting.
            lane = next((lane for lane in sorted(lanes, reverse=True) if lanes[lane][1].is_ready(wait=0)), None)
            if lane is None:
                show(f"setting up {' and '.join(pair_name(pair) for pair, _ in lanes.values())}")
                time.sleep(_WAIT_SECONDS)
                continue
            pair, worker = lanes[lane]
            show(f"fitting {pair_name(pair)}")
            yield pair, with_diagnosis(worker.finish(other for _, other in lanes.values() if other is not worker))
            take_next(lane)
    finally:
        for _, worker in lanes.values():
            worker.close()
