"""The arithmetic of a figure, and the manual's page against the published run."""

import subprocess
import sys
from pathlib import Path

import pytest
from benchmarks.figures import Figure

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("figure", "ratio", "met"),
    [
        (Figure("likelihood", "", "s", 10, ours=0.5, peers={"slow": 50, "fast": 2}), 4, False),
        (Figure("samplers", "", "ESS/s", 3, ours=900, peers={"slow": 5, "fast": 300}), 3, True),
        (Figure("likelihood", "", "s", 10, ours=0.5), None, None),
        (Figure("waiting", "", "s", 0.4, is_race=False, ours=0.5), None, False),
    ],
)
def test_a_figure_is_held_to_the_fastest_peer_or_its_limit(figure, ratio, met):
    assert (figure.ratio, figure.met) == (ratio, met)


def test_the_page_is_not_stale(tmp_path):
    published, fresh = ROOT / "results" / "published", tmp_path / "benchmarks.md"
    if not published.exists():
        pytest.skip("There is no published run.")
    subprocess.run([sys.executable, Path(__file__).with_name("page.py"), published, fresh], check=True)
    assert fresh.read_text("utf-8") == (ROOT / "docs" / "benchmarks.md").read_text("utf-8")
