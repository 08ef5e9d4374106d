"""Which fits got slower by more than noise explains."""

from collections.abc import Iterator, Sequence
from statistics import median

from glmmbench.judge.verdicts.wording import figure
from glmmbench.results.records import Pair, Record, Timings
from glmmbench.results.store import StoredRun

_REPORTED, _SURE, _BEYOND_DOUBT = 1.5, 2.0, 10.0
_FEWEST_REPEATS = 3
# Waking a process can cost this much, whatever the fit.
_JITTER_SECONDS = 1e-3


def slowdowns(pairs: Sequence[tuple[Record, Record]], new: StoredRun) -> Iterator[tuple[Pair, str, bool]]:
    """Whose fit, a sentence, and whether a busy machine could not have done it.

    Load only ever adds time, so the quickest repeats are compared. It also slows every method alike, so a ratio is
    taken relative to that of the other outside methods, which our own changes do not touch.
    """
    timed = [(before, after) for before, after in pairs if _times(before.timings) and _times(after.timings)]
    ratios = {after.pair: min(_times(after.timings)) / min(_times(before.timings)) for before, after in timed}
    for before, after in timed:
        old_times, new_times = _times(before.timings), _times(after.timings)
        outside = [
            ratio for (*_, name), ratio in ratios.items() if name != after.method and not new.methods[name].native
        ]
        drift = max(median(outside), 1.0) if len(outside) > 1 else 1.0
        ratio = ratios[after.pair] / drift
        if ratio < _REPORTED or min(new_times) < max(median(old_times) + _JITTER_SECONDS, _upper(old_times)):
            continue
        old_cpu, new_cpu = before.timings.cpu, after.timings.cpu
        works_harder = bool(old_cpu and new_cpu and new_cpu > _SURE * drift * old_cpu)
        is_repeated = min(len(old_times), len(new_times)) >= _FEWEST_REPEATS
        text = f"{figure(ratios[after.pair])} times slower: {min(old_times):.3g} s → {min(new_times):.3g} s"
        text += f", where other methods were {figure(drift)} times slower." if drift > 1.1 else "."
        is_warm = bool(after.timings.warm) or not before.timings.warm
        yield (
            after.pair,
            text,
            (ratio >= _SURE and works_harder and is_repeated) or (ratio >= _BEYOND_DOUBT and is_warm),
        )
    for before, after in pairs:
        if after.status == "timeout" and (times := _times(before.timings)):
            text = f"It took {max(times):.3g} s, and now passes the limit of {new.info.settings.timeout:g} s."
            yield after.pair, text, new.info.settings.timeout >= _BEYOND_DOUBT * max(*times, before.timings.first or 0)


def _times(timings: Timings) -> list[float]:
    return [seconds for seconds in timings.warm or [timings.first or 0.0] if seconds]


def _upper(times: list[float]) -> float:
    """The slowest repeat, leaving out one that was disturbed."""
    return sorted(times)[-2 if len(times) > _FEWEST_REPEATS else -1]
