"""Which random terms a general sampler should move as they are, and which as standard normals times their SD."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from glmmbench.contract import Fit
from glmmbench.engine.laplace.fit import fit_laplace
from glmmbench.engine.sampling.posterior.pseudo_data import row_weights
from glmmbench.model.model import Model
from glmmbench.model.parts import Block

MOST_DOUBT = 0.2
"""Of a centred effect: its variance given the data, as a share of that given the other effects alone."""
MOST_TIED_DOUBT = 0.4
"""The same in a field or a nested term. Standard normals do worse there, since the data tie them to each other."""
MOST_SD_ERROR = 0.35
"""Of a centred term, as a share of its SD. With more, the chains would reach the neck of the funnel."""


def well_measured(model: Model) -> list[bool]:
    """For each term, whether the data pin its effects down, so that they are best sampled as they are: centred.

    Any other is best sampled as standard normals times its SD. A Laplace fit tells, as a glance at lme4 would.
    """
    blocks = model.layout.blocks
    if not any(map(may_be_centred, blocks)) or not (pilot := fit_laplace(model)).effects:
        return [False] * len(blocks)
    centred = [may_be_centred(block) and _is_well_measured(pilot, number) for number, block in enumerate(blocks)]
    if parents := _parents(model):
        for number, doubt in _doubts_given_parents(pilot, parents):
            if not centred[parents[number].number] and doubt < MOST_TIED_DOUBT and _has_clear_sds(pilot, number):
                centred[number] = True
    return centred


def may_be_centred(block: Block) -> bool:
    structure: Any = block.term.structure
    return not structure.name or (not block.term.is_smooth and (structure.is_chain or is_field(block)))


def is_field(block: Block) -> bool:
    return block.term.structure.name == "matern"


def _has_clear_sds(pilot: Fit, number: int) -> bool:
    assert pilot.estimates is not None and pilot.se is not None
    term, _, own = pilot.model.layout.blocks[number]
    values, errors, width = pilot.estimates[own], pilot.se[own], len(term.columns)
    return bool(np.isfinite(errors).all() and (errors[:width] < MOST_SD_ERROR * values[:width]).all())


def _is_well_measured(pilot: Fit, number: int) -> bool:
    """A field's SD is in doubt along with its range, even where the differences between neighbours are not."""
    assert pilot.estimates is not None
    block = pilot.model.layout.blocks[number]
    structure: Any = block.term.structure
    values = pilot.estimates[block.parameters]
    if not (_has_clear_sds(pilot, number) or (is_field(block) and pilot.status == "ok")):
        return False
    precisions = np.linalg.pinv(structure.covariance(values), rcond=0).diagonal()
    if structure.name:
        precisions = precisions * structure.whitening(values[1:]).power(2).sum(axis=0)[:, None]
    doubts = np.median(pilot.effects[number].sds ** 2 * precisions, axis=0)
    return bool((doubts < (MOST_TIED_DOUBT if is_field(block) else MOST_DOUBT)).all())


class Parent(NamedTuple):
    number: int
    levels: Any
    """For each level of the nested term, the parent's that holds it."""


def _parents(model: Model) -> dict[int, Parent]:
    """For each random intercept that is nested in others, the finest of those. The finest terms come first."""
    blocks, found = model.layout.blocks, {}
    plain = [k for k, (term, _, _) in enumerate(blocks) if not term.structure.name and term.columns == ("(Intercept)",)]
    plain.sort(key=lambda number: -len(blocks[number].term.levels))
    for place, child in enumerate(plain):
        for parent in plain[place + 1 :]:
            levels = blocks[child].term.owners(blocks[parent].term.codes)
            if levels is not None and blocks[child].predictor == blocks[parent].predictor:
                found[child] = Parent(parent, levels)
                break
    return found


def centred_on_parents(model: Model, centred: Sequence[bool]) -> dict[int, Parent]:
    """The centred terms that are best moved together with a parent, which is not centred: the data know their sum."""
    return {child: own for child, own in _parents(model).items() if centred[child] and not centred[own.number]}


def _doubts_given_parents(pilot: Fit, parents: Mapping[int, Parent]) -> list[tuple[int, float]]:
    """Each nested term's median, with the finer terms integrated out. The coarsest comes first."""
    assert pilot.estimates is not None
    weights, doubts = row_weights(pilot.model, pilot.estimates, pilot.effects), []
    for number in parents:
        term, predictor, own = pilot.model.layout.blocks[number]
        by_level = 1 / (1 + np.bincount(term.codes, weights[predictor]) * pilot.estimates[own.start] ** 2)
        weights[predictor] = weights[predictor] * by_level[term.codes]
        doubts.append((number, float(np.median(by_level))))
    return doubts[::-1]
