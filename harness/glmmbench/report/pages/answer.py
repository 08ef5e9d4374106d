"""The first screen: do the methods agree, which do not and why, and which right one is fastest?"""

from dataclasses import dataclass

from glmmbench.report.results import ModelResults, Result
from glmmbench.report.text import duration, rate, table_number
from glmmbench.wording import counted, listed


@dataclass(frozen=True)
class Answer:
    mood: str
    """agrees, differs or unchecked."""
    headline: str
    dissent: list[Result]
    """The methods that differ, did not converge, failed or ran out of time."""
    remarks: list[str]
    fastest: Result | None
    rival: Result | None
    """The next right method of the same kind, optimiser or sampler, that is not another of this project's engines."""
    speed: str
    """Follows the fastest method's name."""
    sampler_speed: str


def answer(model: ModelResults) -> Answer:
    right = [result for result in model.results if result.right]
    dissent = [result for result in model.results if result.wrong]
    ranked = [result for result in model.by_speed() if result.ranked]
    fastest, rival = next(iter(ranked), None), _rival(ranked)
    speed = f"in {duration(fastest.seconds)}." if fastest else ""
    if fastest and rival and fastest.seconds and rival.seconds:
        place = "The next" if rival is ranked[1] else "The fastest right outside method"
        times = rate(rival.seconds / fastest.seconds, 2)
        speed += f" {place}, {rival.name}, takes {duration(rival.seconds)}: {times} times as long."
    mood = "differs" if dissent else "agrees" if right else "unchecked"
    headline = _headline(model, right, dissent)
    return Answer(mood, headline, dissent, _remarks(model), fastest, rival, speed, _sampler_speed(ranked))


def _headline(model: ModelResults, right: list[Result], dissent: list[Result]) -> str:
    judged = len(right) + len(dissent)
    if not model.results:
        return "The run ended before this model was fitted."
    if not model.answered:
        return "No method fitted this model."
    if dissent and not right:
        return "No fit could be confirmed."
    if dissent:
        return (
            f"{len(right)} of {judged} methods {'agrees' if len(right) == 1 else 'agree'}; "
            f"{len(dissent)} {'does' if len(dissent) == 1 else 'do'} not."
        )
    if len(right) > 1:
        return "Both methods agree." if judged == 2 else f"All {judged} methods agree."
    if right:
        return f"The referee confirms the one comparable fit, by {right[0].name}."
    if all(result.verdict is None for result in model.answered):
        return f"{counted(len(model.answered), 'fit')}, not yet judged."
    return f"{counted(len(model.answered), 'fit')}, with nothing to check against."


def _remarks(model: ModelResults) -> list[str]:
    remarks = []
    reference = model.reference
    if reference and reference.record.status == "boundary":
        remarks.append(f"The fit is on a boundary. {reference.record.reason}")
    if rough := [result for result in model.answered if result.outcome == "approximates"]:
        error = max(result.verdict.error or 0 for result in rough if result.verdict)
        who = listed([result.name for result in rough], len(rough))
        remarks.append(f"Off by up to {table_number(error, 2)} standard errors, through a known approximation: {who}.")
        exact = [result for result in model.by_speed() if result.ranked and result.outcome == "agrees"]
        if exact and exact[0] is not model.by_speed()[0]:
            remarks.append(f"The fastest without it is {exact[0].name}, in {duration(exact[0].seconds)}.")
    for outcome, sentence in (
        ("other_model", "Not compared, as fits of another model: {}."),
        ("unchecked", "Could not be checked: {}."),
    ):
        if names := [result.name for result in model.answered if result.outcome == outcome]:
            remarks.append(sentence.format(listed(names, len(names))))
    return remarks


def _rival(ranked: list[Result]) -> Result | None:
    alike = (result for result in ranked[1:] if result.record.sampled == ranked[0].record.sampled)
    return next((result for result in alike if not (result.method.native and ranked[0].method.native)), None)


def _sampler_speed(ranked: list[Result]) -> str:
    rates = {result.name: draws for result in ranked if (draws := result.record.timings.ess_per_second)}
    if len(rates) < 2:
        return ""
    best, second, *_ = sorted(rates, key=rates.__getitem__, reverse=True)
    return (
        f"Of the right samplers, {best} gives the most effective draws per second: {rate(rates[best])}, "
        f"against {rate(rates[second])} for {second}."
    )
