"""The misreading drill, with one seed. `python -m tests.drill SEEDS` runs it with more."""

import pytest

from tests import numbering_drill
from tests.drill import (
    BEYOND_ADVICE,
    KINDS,
    OF_PARTS,
    STRENGTHS,
    clean,
    sorted_by_score,
    verdict,
    warnings_of,
)

SEED = 0
# The middling model would add half as much time again. The whole drill has it.
EXTREMES = ("strong", "weak")
# Their runs are short, or earn much by chance or on rows without a target.
WITH_NOISY_SCORES = ("mask", "fewshot", "multibox", "point")
SPOILED = [(name, spoiler) for name, kind in KINDS.items() for spoiler in kind.spoilers]


@pytest.mark.parametrize("strength", STRENGTHS)
@pytest.mark.parametrize("kind", KINDS)
def test_a_clean_run_has_no_warning(kind, strength):
    _, run = clean(kind, strength, SEED)
    assert warnings_of(run) == []
    assert warnings_of(sorted_by_score(kind, strength, SEED)) == []


@pytest.mark.parametrize("strength", EXTREMES)
@pytest.mark.parametrize(("kind", "spoiler"), [x for x in SPOILED if x[1] not in BEYOND_ADVICE])
def test_a_spoiled_run_is_right_at_once_or_after_the_first_advice(kind, spoiler, strength):
    if strength == "weak" and spoiler == "padded 0-1" and kind in ("multibox", "point"):
        pytest.skip("It costs under five points, which is less than a rival has to gain.")
    assert verdict(kind, strength, spoiler, SEED) in ("right", "advised")


# pycocotools, which inverts the masks, calls NumPy in an old way.
@pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")
@pytest.mark.parametrize("strength", EXTREMES)
@pytest.mark.parametrize(("kind", "spoiler"), [x for x in SPOILED if x[1] in BEYOND_ADVICE])
def test_a_run_that_no_setting_mends_gets_a_warning(kind, spoiler, strength):
    if strength == "weak" and spoiler in OF_PARTS and kind in WITH_NOISY_SCORES:
        pytest.skip("The few hits that a part loses cannot be told from luck.")
    assert verdict(kind, strength, spoiler, SEED) == "warned"


@pytest.mark.parametrize("strength", EXTREMES)
@pytest.mark.parametrize("name", numbering_drill.CONVENTIONS)
def test_each_way_to_number_classes_ends_at_the_right_score_without_a_warning(name, strength):
    expected = "advised" if numbering_drill.CONVENTIONS[name].needs_advice else "right"
    assert numbering_drill.verdict(name, STRENGTHS[strength], SEED) == expected
