"""A top score is earned: JSON mode on real servers' habits, soft scores, and edits."""

import json
import math
import shutil
from pathlib import Path

import pytest

from refeval import judge, load_run, score
from tests.endpoint.judging import item, judged, saved_rows
from tests.endpoint.models import (
    CHECKS,
    believes,
    observer,
    pictures_of,
    prompt_of,
    refuses,
    says,
    says_with,
    streams,
    weighed,
)
from tests.helpers import ROOT, assert_says, cli, cli_json, findings, save, value, warnings
from tests.servers import closed_address, serving

pytestmark = pytest.mark.usefixtures("short_waits", "squares")

RED = item("data/red.png")
CHECKED = item("data/red.png", checks=CHECKS)


def bodies(seen):
    return [body for _, _, body in seen]


# JSON mode.


def test_a_model_that_copies_gets_no_score():
    def copier(request):
        check = {"id": "1", "dimension": "subject", "question": "...", "parents": []}
        verdicts = {number: {"evidence": "...", "verdict": "pass"} for number in "12"}
        says(json.dumps(verdicts if pictures_of(request.body) else {"checks": [check]}))(request)

    run, _ = judged([RED, CHECKED], copier)
    assert (run.counts["failed"], value(run, "overall"), run.complete) == (2, None, False)
    assert_says(saved_rows()[0]["error"], "check 1 has no question", "--mode soft")
    assert_says(saved_rows()[1]["error"], "'...'", "copied")


def nodes_of(schema):
    yield schema
    for child in [*schema.get("properties", {}).values(), *filter(None, [schema.get("items")])]:
        yield from nodes_of(child)


def test_the_schemas_suit_openai_and_gemini_and_require_each_check():
    formats = [body["response_format"]["json_schema"] for body in bodies(judged([RED])[1])]
    assert formats[1]["schema"]["required"] == ["1", "2"]
    assert [each["strict"] for each in formats] == [True, True]
    for node in [node for each in formats for node in nodes_of(each["schema"])]:
        assert isinstance(node["type"], str)
        if node["type"] == "object":
            assert node["required"] == list(node["properties"])
            assert node["additionalProperties"] is False
        elif node["type"] in ("array", "string"):
            assert node.keys() & {"maxItems", "maxLength", "enum"}


@pytest.mark.parametrize(
    ("fault", "requests"),
    [
        (says("{" + " \n" * 99, finish_reason="length"), 2),  # vLLM's loop.
        (refuses(400, "Request contains an invalid argument."), 2),
        (refuses(500, "the backend has crashed"), 3),
        (refuses(400, "Unknown name \"maxLength\" at 'generation_config.response_schema'"), 3),
        (refuses(400, "Json mode response is not supported when enable_thinking is true"), 3),
    ],
)
def test_what_fails_under_a_schema_is_asked_without_it(fault, requests):
    def answer(request):
        (fault if "response_format" in request.body else observer)(request)

    run, seen = judged([CHECKED], answer, retries=2)
    assert (value(run, "overall"), len(seen)) == (4, requests)
    assert judged([CHECKED], answer)[1] == []


def test_a_models_bad_parents_are_dropped_with_a_note():
    checks = [CHECKS[0] | {"parents": ["2", "7"]}, CHECKS[1]]

    def answer(request):
        (observer if pictures_of(request.body) else says(json.dumps(checks)))(request)

    run, _ = judged([RED], answer)
    assert [check["parents"] for check in saved_rows()[0]["checks"]] == [[], ["1"]]
    assert (findings(run)["parents-dropped"].level, value(run, "overall")) == ("note", 4)


@pytest.fixture
def first_release():
    shutil.copytree(ROOT / "tests/released/format-1", "first")
    return {"items": "first/items.jsonl", "model": "m", "out": "first/judge"}


def test_replies_to_the_first_prompts_are_reused_under_their_own_hash(first_release):
    run = judge(**first_release, api_url=closed_address())
    assert ("prompts:2a8e6037" in run.signature, "earlier-prompts" in findings(run)) == (True, True)
    with serving(observer) as server:
        run = judge(**first_release, api_url=server.url, fresh=True)
    assert (len(server.seen), "2a8e6037" in run.signature, run.findings) == (2, False, [])


def test_a_copy_in_an_old_journal_is_asked_for_again(first_release):
    journal = Path("first/judge/journal.jsonl")
    copied = journal.read_text().replace("fail", "pass").replace("\\\\u989c\\\\u8272", "...")
    journal.write_text(copied)
    with serving(observer) as server:
        run = judge(**first_release, api_url=server.url)
    assert (value(run, "overall"), len(server.seen)) == (0, 1)
    assert '"..."' not in prompt_of(server.seen[0][2])


def test_an_apology_that_was_kept_as_yes_is_asked_for_again():
    judged([RED], says("Yes"), mode="plain")
    journal = next(Path("runs").glob("*/journal.jsonl"))
    journal.write_text(journal.read_text().replace("Yes", "对不起"), encoding="utf-8")
    run, seen = judged([RED], says("No"), mode="plain")
    assert (value(run, "overall"), len(seen), run.details["usage"]["reused"]) == (0, 1, 0)


# Soft scores.


def by_question(**probabilities):
    def answer(request):
        word = next(word for word in probabilities if word in prompt_of(request.body))
        believes(probabilities[word])(request)

    return answer


def test_soft_scores_beside_the_levels_and_again_without_a_model():
    checks = [*CHECKS, {"id": "3", "dimension": "attribute", "question": "Is it large?"}]
    items = [item("data/red.png", checks=checks), item("data/blue.png", query="a whole")]
    answer = by_question(whole=0.6, square=0.9, red=0.8, large=0.2)
    run, seen = judged(items, answer, mode="soft")
    expected = {
        "overall": (2 + 4) / 2,
        "soft_mean": ((0.9 + 0.8 + 0.2) / 3 + 0.6) / 2,
        "soft_geomean": ((0.9 * 0.8 * 0.2) ** (1 / 3) + 0.6) / 2,
        "soft_mean_subject": (0.9 + 0.6) / 2,
        "soft_mean_attribute": 0.5,
        "soft_geomean_attribute": math.sqrt(0.8 * 0.2),
        "soft_mean_structure": None,
    }
    assert {name: value(run, name) for name in expected} == pytest.approx(expected)
    assert (run.findings, {body["top_logprobs"] for body in bodies(seen)}) == ([], {20})
    assert 'Does this image show "a whole"? Answer yes or no.' in map(prompt_of, bodies(seen))

    folder = "runs/m-judge-items"
    again = score(f"{folder}/verdicts.jsonl", require="soft_geomean_attribute>39%")
    assert (again.metrics, again.gates[0].passed) == (run.metrics, True)
    assert load_run(folder).metrics == run.metrics
    assert_says(" ".join(cli("report", folder).stdout.split()), "attribute 50.00 40.00")
    resumed, seen = judged(items, mode="soft")
    assert (resumed.metrics, seen) == (run.metrics, [])


def test_plain_replies_are_not_taken_for_soft_ones():
    assert "soft_mean" not in judged([RED], mode="plain")[0].metrics
    assert value(judged([RED], believes(0.7), mode="soft")[0], "soft_mean") == pytest.approx(0.7)


def test_the_hard_answer_stands_in_and_is_counted():
    def answer(request):
        (believes(0.6) if "square" in prompt_of(request.body) else says("No."))(request)

    run, _ = judged([CHECKED], answer, mode="soft")
    assert (value(run, "soft_mean"), value(run, "soft_geomean")) == (pytest.approx(0.3), 0)
    for each in (run, score("runs/m-judge-items/verdicts.jsonl")):
        assert "For 1 of 2 checks" in findings(each)["no-probabilities"].message


@pytest.mark.parametrize(
    "steps",
    [
        [{"token": "Yes", "logprob": -0.2, "top_logprobs": []}],
        [{"token": "Yes", "top_logprobs": [{"token": "No", "logprob": "low"}]}],
        [{"token": None}],
        [weighed("Yes", Yes=1) | {"top_logprobs": [{"token": "Yes", "logprob": 0}]}],
    ],
)
def test_odd_probabilities_are_none(steps):
    run, _ = judged([RED], says_with("Yes", *steps), mode="soft")
    assert (value(run, "soft_mean"), "no-probabilities" in warnings(run)) == (1, True)


def test_a_refusal_has_no_soft_score_whatever_its_candidates():
    refusal = says_with("Sorry.", weighed("Sorry", Sorry=0.9, Yes=0.01, No=0.0001))
    run, _ = judged([RED], refusal, mode="soft")
    assert (run.counts["failed"], "soft_mean" in run.metrics) == (1, False)


def test_a_server_that_gives_five_candidates_or_none():
    def five(request):
        too_many = refuses(400, "Range of top_logprobs should be [0, 5]")
        (too_many if request.body["top_logprobs"] > 5 else believes(0.7))(request)

    def none(request):
        forbidden = refuses(403, "You are not allowed to request logprobs from this model")
        (forbidden if "logprobs" in request.body else says("Yes"))(request)

    assert value(judged([RED], five, mode="soft")[0], "soft_mean") == pytest.approx(0.7)
    run, _ = judged([RED], none, mode="soft", fresh=True)
    assert (value(run, "soft_mean"), "no-probabilities" in warnings(run)) == (1, True)


def test_probabilities_in_a_stream():
    step = {"delta": {"content": "No"}, "logprobs": {"content": [weighed("No", No=0.6, Yes=0.2)]}}
    run, _ = judged([RED], streams({"choices": [step]}, "."), mode="soft", stream=True)
    assert value(run, "soft_mean") == pytest.approx(0.25)


def test_agree_takes_the_soft_score_of_soft_verdicts():
    def row(p_yes, human):
        check = {"dimension": "subject", "verdict": "pass", "p_yes": p_yes}
        return {"query": "q", "human": human, "checks": [check]}

    file = save("verdicts.jsonl", [row(0.6, 1), row(0.7, 2), row(0.9, 3)])
    result = cli_json("agree", file, "--human", "human")
    assert result["settings"]["score"] == "soft_mean"
    assert result["metrics"]["Spearman"]["value"] == pytest.approx(1)


# Edits.

EDIT = item("data/red.png", query="make it red", source_imgs=["data/blue.png"])


@pytest.mark.parametrize(("made", "kept", "level"), [(0.9, 0.7, 4), (0.9, 0.2, 0), (0.3, 0.8, 0)])
def test_the_lower_side_of_an_edit_counts(made, kept, level):
    run, seen = judged([EDIT], by_question(Apart=kept, made=made), mode="soft")
    assert value(run, "overall") == level
    assert value(run, "soft_mean") == value(run, "soft_geomean") == pytest.approx(min(made, kept))
    for body in bodies(seen):
        assert [each.getpixel((0, 0)) for each in pictures_of(body)] == [(0, 0, 255), (255, 0, 0)]


@pytest.mark.parametrize(
    ("rest", "level"), [("pass", 4), ("minor", 3), ("fail", 0), ("unverifiable", None)]
)
def test_other_constraints_do_not_make_up_for_a_changed_rest(rest, level):
    checks = [{"id": n, "dimension": "constraint", "question": "Is there no text?"} for n in "12"]
    verdicts = {"1": "pass", "2": "pass", "rest": rest}
    run, _ = judged([EDIT | {"checks": checks}], says(json.dumps(verdicts)))
    assert value(run, "overall") == level


def test_an_edit_without_its_source_can_fail_and_cannot_earn_a_4():
    checks = [CHECKS[1] | {"parents": []}, CHECKS[0] | {"needs_source": True}]
    run, _ = judged([item(f"data/{colour}.png", checks=checks) for colour in ("red", "blue")])
    assert [(each.status, each.score) for each in run.outcomes] == [("failed", None), ("scored", 0)]
    assert (value(run, "pass_rate"), saved_rows()[0]["result_str"]) == (0, None)
    assert "compared with its source" in findings(run)["failed-samples"].message
    assert "compared with its source" in saved_rows()[0]["error"]
    assert "2 checks" in findings(run)["unverifiable-checks"].message


def test_an_edit_is_asked_for_its_change_though_its_checks_are_all_of_the_rest():
    checks = [CHECKS[0] | {"keeps_rest": True, "needs_source": True}]
    run, _ = judged([EDIT | {"checks": checks}], says('{"1": "pass", "change": "fail"}'))
    assert value(run, "overall") == 0


def test_failures_of_several_causes_are_not_put_down_to_one():
    run, _ = judged([RED, item(), item(), item("absent.png")])
    assert "For 2 of them: it has no image" in findings(run)["failed-samples"].message


@pytest.mark.parametrize(("useless", "is_unfit"), [(1, False), (2, True)])
def test_a_model_is_unfit_if_most_of_its_replies_are_of_no_use(useless, is_unfit):
    def answer(request):
        (says("Hm.") if "hard" in prompt_of(request.body) else observer)(request)

    hard = [item("data/red.png", query=f"hard {number}") for number in range(useless)]
    run, _ = judged([RED, item("absent.png"), *hard], answer)
    assert ("unfit-judge" in warnings(run)) == is_unfit


def test_json_that_runs_on_is_named_as_that():
    judged([RED], says('{"checks": [{"id": "1", "que', finish_reason="length"))
    assert_says(saved_rows()[0]["error"], "max_tokens", "--mode soft")


def test_a_check_that_fails_by_its_parent_says_so():
    run, _ = judged([CHECKED], says('{"1": "fail", "2": "pass"}'), out="o")
    assert "because its parent did: Is there a square?" in cli("report", "o", "--id", "0").stdout
    assert value(run, "attribute") == 0


def test_text_in_a_query_and_in_evidence_stays_text():
    query = '{checks} {sources}" </script> [red]x[/red]'
    evidence = "<img src=x onerror=alert(1)> [bold]{query}"
    reply = {name: {"evidence": evidence, "verdict": "fail"} for name in ("1", "2", "rest")}
    _, seen = judged([EDIT | {"query": query, "checks": CHECKS}], says(json.dumps(reply)))
    assert json.dumps(query) in prompt_of(seen[0][2])
    assert evidence in cli("report", "runs/m-judge-items").stdout
    assert "<img src=x" not in cli("report", "runs/m-judge-items", "--format", "html").stdout
