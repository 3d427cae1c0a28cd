"""How to know a file of verdicts."""

from typing import Any

from refeval.core.samples import Rows
from refeval.formats.vocabulary import Columns, plain_name
from refeval.tasks.protocol import Fit, Recognition, mostly

COLUMNS = Columns(
    readings=("checks",),
    holds_replies=False,
    truth_is_query=True,
    lists_of_objects=("checks",),
    # The names in Coze's tables of items.
    other_roles={"reply_imgs": "image", "{{reply_imgs}}": "image", "{{query}}": "query"},
)


def holds_verdicts(value: Any) -> bool:
    """Tell checks that were judged from whatever else a script may call `checks`."""
    if not isinstance(value, list):
        return False
    objects = [check for check in value if isinstance(check, dict)]
    return any("verdict" in check and "dimension" in check for check in objects)


def _fit(predictions: Rows, _truth: Rows) -> Fit:
    if mostly(predictions, "prediction", holds_verdicts):
        return Fit.certain
    # With empty or broken checks, this is the task only if no other fits.
    if plain_name(predictions.paths["prediction"]) == "checks":
        return Fit.truth
    return Fit.none


JUDGE = Recognition(COLUMNS, _fit)
