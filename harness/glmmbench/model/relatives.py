"""Who is related to whom: a labelled matrix, a pedigree or a tree, each as a sparse root of its inverse."""

from collections import Counter
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from glmmbench.arrays import Floats
from glmmbench.data.values import level_labels
from glmmbench.errors import InputError
from glmmbench.model.recipe import table_of
from glmmbench.wording import listed

Known: TypeAlias = pd.DataFrame | str
"""A table, or a tree in Newick's notation."""

MOST_IN_A_MATRIX = 2000
_TREE_SUFFIXES = (".nwk", ".newick", ".tre", ".tree")
_NO_PARENT = ("0", "*", "")
_SHORTEST_BRANCH = 1e-7  # of the tree's height: a branch of no length would make the inverse infinite


class Relatives(NamedTuple):
    labels: list[str]
    """Those asked for, in their order, and then any ancestors."""
    whitening: Any
    """A sparse B such that B'B is the inverse of their covariance, and its determinant is its diagonal's product."""
    variances: Floats


def read_known(given: Any) -> Known:
    if isinstance(given, str) and given.rstrip().endswith(";"):
        return given
    if isinstance(given, str | PathLike) and Path(given).suffix.lower() in _TREE_SUFFIXES:
        try:
            return Path(given).read_text("utf-8-sig")
        except (OSError, UnicodeError) as error:
            raise InputError(f"The tree in {given} cannot be read: {error}") from None
    if isinstance(given, pd.DataFrame) and len(given) == given.shape[1] and given.index.isin(given.columns).all():
        given = given.reset_index(names="")
    return table_of(given)


def relatives(known: Known, labels: Sequence[str]) -> Relatives:
    if isinstance(known, str):
        return _of_tree(known, labels)
    first, names = level_labels(known.iloc[:, 0]), level_labels(known.columns)
    if len(names) == len(first) + 1 and set(first) == set(names[1:]):
        return _of_matrix(known.iloc[:, 1:].set_axis(first).set_axis(names[1:], axis=1), labels)
    if len(names) == len(first) and len(names) > 3:
        return _of_matrix(known.set_axis(names).set_axis(names, axis=1), labels)
    if not 3 <= len(names) < len(first):
        raise InputError(
            "cov takes a square matrix with the same labels on its rows and columns, a pedigree whose first columns "
            "are the animal and its two parents, or a Newick tree."
        )
    return _of_pedigree(known, labels)


def _refuse_absent(labels: Sequence[str], present: Any, kind: str) -> None:
    if absent := [f"'{label}'" for label in labels if label not in present]:
        raise InputError(f"The {kind} has no {listed(absent, 5)}.")


def _refuse_repeats(labels: Sequence[str], kind: str) -> None:
    if repeated := [f"'{label}'" for label, count in Counter(labels).items() if count > 1]:
        raise InputError(f"The {kind} has {listed(repeated, 5)} more than once.")


def _of_matrix(table: pd.DataFrame, labels: Sequence[str]) -> Relatives:
    from scipy.linalg import lapack
    from scipy.sparse import csr_array

    _refuse_repeats(table.index.tolist(), "matrix")
    _refuse_absent(labels, table.index, "matrix")
    if len(labels) > MOST_IN_A_MATRIX:
        raise InputError(f"A matrix may relate {MOST_IN_A_MATRIX:,} groups. For more, give the pedigree or the tree.")
    matrix = (
        table.loc[list(labels), list(labels)].apply(pd.to_numeric, errors="coerce").to_numpy(float, na_value=np.nan)
    )
    for row, column in np.argwhere(~np.isclose(matrix, matrix.T, rtol=1e-5))[:1]:
        raise InputError(f"The matrix needs one number for '{labels[row]}' and '{labels[column]}', on both sides.")
    factor, failed = lapack.dpotrf(matrix, lower=True)
    if small := [failed - 1] if failed else np.flatnonzero(factor.diagonal() ** 2 < 1e-10 * matrix.diagonal()).tolist():
        raise InputError(f"The matrix is not positive definite: the others leave '{labels[small[0]]}' no variance.")
    return Relatives(list(labels), csr_array(lapack.dtrtri(factor, lower=True)[0]), matrix.diagonal())


def _descent(parents: dict[str, list[str]], labels: Sequence[str], share: float) -> tuple[list[str], Any]:
    """The labels with all their ancestors, and the matrix of what each inherits from its parents."""
    from scipy.sparse import csr_array

    every, ties = list(labels), []
    places = {label: place for place, label in enumerate(every)}
    for child, label in enumerate(every):  # the list grows
        for parent in parents.get(label, ()):
            if parent not in places:
                places[parent] = len(every)
                every.append(parent)
            ties.append((child, places[parent]))
    rows, columns = np.reshape(ties, (-1, 2)).T.astype(np.intp)
    return every, csr_array((np.full(len(ties), share), (rows, columns)), (len(every),) * 2)


def _of_pedigree(table: pd.DataFrame, labels: Sequence[str]) -> Relatives:
    """Henderson's (1976) inverse, with inbreeding."""
    from scipy.sparse import diags_array, eye_array

    cells = table.iloc[:, :3].drop_duplicates().astype(object)
    animals, *both = (level_labels(column.where(column.notna(), "")) for _, column in cells.items())
    _refuse_repeats(animals, "pedigree")
    parents = {
        animal: [each for each in two if each not in _NO_PARENT] for animal, *two in zip(animals, *both, strict=True)
    }
    _refuse_absent(labels, {*animals, *both[0], *both[1]}, "pedigree")
    try:
        TopologicalSorter(parents).prepare()
    except CycleError as loop:
        raise InputError(f"In the pedigree, '{loop.args[1][0]}' is its own ancestor.") from None
    every, inherited = _descent(parents, labels, 0.5)
    if not inherited.nnz:
        raise InputError("The pedigree gives no parent of any of these animals.")
    shares = step = identity = eye_array(len(every), format="csr")
    generations = 1
    while (step := inherited @ step).nnz:
        shares, generations = shares + step, generations + 1
    squares, own = shares.power(2), np.ones(len(every))
    for _ in range(generations):  # each pass settles the Mendelian sampling variances of one more generation
        own = 1 - inherited @ (squares @ own) / 2
    return Relatives(every, diags_array(own**-0.5) @ (identity - inherited), squares @ own)


def _of_tree(text: str, labels: Sequence[str]) -> Relatives:
    """Brownian motion from the root, scaled to a correlation. The inner nodes are levels too, which keeps it sparse."""
    import newick
    from scipy.sparse import diags_array, eye_array

    try:
        (root,) = newick.loads(text.strip(), strip_comments=True)
        nodes = list(root.walk())[1:]
        lengths = [node.length for node in nodes]
    except (ValueError, RecursionError):
        raise InputError("This is not one tree in Newick's notation, such as ((a:1,b:1):2,c:3);") from None
    if not any(lengths) or min(lengths) < 0:
        raise InputError("The tree needs the lengths of its branches, and none may be negative.")
    spelt = {label.replace(" ", "_"): label for label in labels}  # Newick writes a space so
    names, depths = {}, {id(root): 0.0}
    for number, (node, length) in enumerate(zip(nodes, lengths, strict=True), 1):
        tip = (node.unquoted_name or "") if node.is_leaf else f"(node {number})"
        names[id(node)], depths[id(node)] = spelt.get(tip.replace(" ", "_"), tip), depths[id(node.ancestor)] + length
    _refuse_repeats(list(names.values()), "tree")
    _refuse_absent(labels, set(names.values()), "tree")
    parents = {names[id(node)]: [names[id(node.ancestor)]] for node in nodes if node.ancestor is not root}
    every, inherited = _descent(parents, labels, 1.0)
    by_name, least = dict(zip(names.values(), nodes, strict=True)), _SHORTEST_BRANCH * max(depths.values())
    own, depth = np.maximum([(by_name[name].length, depths[id(by_name[name])]) for name in every], least).T
    whitening = diags_array(own**-0.5) @ (eye_array(len(every)) - inherited) @ diags_array(depth**0.5)
    return Relatives(every, whitening, np.ones(len(every)))
