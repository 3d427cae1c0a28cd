"""The table of several runs."""

import re

import pytest

from tests.helpers import ELSEWHERE, TRUTH, assert_says, cli, cli_json, row, save

SPLITS = [
    (dataset, split)
    for dataset in ("refcoco", "refcoco+", "refcocog")
    for split in (("val", "test") if dataset == "refcocog" else ("val", "testA", "testB"))
]
HITS = {"a": [9, 8, 7, 6, 5, 4, 3, 2], "b": [8, 8, 8, 8, 8, 8, 8, 9], "c": [1, 2, 3, 4, 5, 6, 7, 1]}


def rows_with(hits, size=10, shift=0, **more):
    truth = [TRUTH[0] + shift, *TRUTH[1:]]
    answers = [truth] * hits + [ELSEWHERE] * (size - hits)
    return [row(answer, id=number, truth=truth, **more) for number, answer in enumerate(answers)]


def in_one_file(model):
    rows = []
    for shift, ((dataset, split), hits) in enumerate(zip(SPLITS, HITS[model], strict=True)):
        rows += rows_with(hits, shift=shift, dataset=dataset, split=split)
    return save(f"{model}.jsonl", rows[::-1])


def in_eight_files(model, pattern):
    files = []
    for shift, ((dataset, split), hits) in enumerate(zip(SPLITS, HITS[model], strict=True)):
        name = pattern.format(model=f"net-{model}", dataset=dataset, split=split)
        files.append(save(name, rows_with(hits, shift=shift)))
    return sorted(files)


def table(*arguments):
    result = cli("report", *arguments, "--format", "markdown")
    assert result.exit_code == 0, result.stderr
    header, _, *rows = [line[2:-2].split(" | ") for line in result.stdout.splitlines()]
    return [header, *rows]


def plain(rows):
    return [[re.sub(r"\*\*|</?ins>", "", cell) for cell in each] for each in rows]


def test_latex_is_the_papers_table_and_nothing_else():
    result = cli("report", *map(in_one_file, "abc"), "--format", "latex", "--decimals", 0)
    groups = [(3, "RefCOCO"), (3, "RefCOCO+"), (2, "RefCOCOg")]
    best, second = r"\textbf{%d}".__mod__, r"\underline{%d}".__mod__
    rows = [
        ["", *(rf"\multicolumn{{{span}}}{{c}}{{{name}}}" for span, name in groups), ""],
        ["ACC@0.5", *(split for _, split in SPLITS), "Avg"],
        [
            "a",
            best(90),
            best(80),
            second(70),
            second(60),
            second(50),
            40,
            30,
            second(20),
            second(55),
        ],
        ["b", second(80), *map(best, [80] * 6), best(90), best(81)],
        ["c", 10, second(20), 30, 40, second(50), second(60), second(70), 10, 36],
    ]
    lines = [" & ".join(map(str, each)) + r" \\" for each in rows]
    rules = r"\cmidrule(lr){2-4} \cmidrule(lr){5-7} \cmidrule(lr){8-9}"
    top = [r"\begin{tabular}{lrrrrrrrrr}", r"\toprule", lines[0], rules, lines[1], r"\midrule"]
    assert result.stdout.splitlines() == [*top, *lines[2:], r"\bottomrule", r"\end{tabular}"]


@pytest.mark.parametrize(
    "pattern",
    [
        "{model}/{dataset}_{split}.jsonl",
        "{model}_{dataset}_{split}.jsonl",
        "{dataset}-{split}-{model}.jsonl",
        "out/{model}/{dataset}/{split}/preds.jsonl",
        "{dataset}/{split}/{model}.jsonl",
        "{dataset}/{split}/{model}/eval/preds.jsonl",
    ],
)
def test_a_file_for_each_split_gives_the_same_table(pattern):
    files = [file for model in "abc" for file in in_eight_files(model, pattern)]
    names, figures = zip(*[(each[0], each[1:]) for each in table(*files)], strict=True)
    assert names[1:] == ("net-a", "net-b", "net-c")
    assert list(figures) == [each[1:] for each in table(*map(in_one_file, "abc"))]
    assert "signatures-differ" not in cli("report", *files).stdout


def test_a_model_may_be_called_after_a_data_set_and_refcocop_is_refcoco_plus():
    files = []
    for model, folder in (("a", "ft_refcoco"), ("b", "ft_refcocog")):
        for file in in_eight_files(model, folder + "/{dataset}_{split}.jsonl"):
            files.append(file.rename(str(file).replace("+", "p")))
    expected = table(in_one_file("a"), in_one_file("b"), "--names", "ft_refcoco,ft_refcocog")
    assert table(*files) == expected
    assert plain(table(*files, "--split", "val", "--decimals", 0))[:2] == [
        ["ACC@0.5", "RefCOCO val", "RefCOCO+ val", "RefCOCOg val", "Avg"],
        ["ft_refcoco", "90", "60", "30", "60"],
    ]


def test_files_of_any_name_over_one_truth_make_a_column():
    sets = {"lisa_test": 0, "web_test": 1}
    files = [
        save(f"{model}/{name}.jsonl", rows_with(hits + shift, shift=shift))
        for model, hits in (("llava", 2), ("qwen", 6))
        for name, shift in sets.items()
    ]
    assert plain(table(*files, "--decimals", 0)) == [
        ["ACC@0.5", *sets, "Avg"],
        ["llava", "20", "30", "25"],
        ["qwen", "60", "70", "65"],
    ]


def test_a_saved_run_knows_the_split_of_its_file():
    for number, file in enumerate(in_eight_files("a", "{dataset}_{split}.jsonl")):
        cli("score", file, "--name", "a", "--out", number)
    assert table(*range(8)) == table(in_one_file("a"), "--decimals", 2)


def test_saved_runs_of_one_name_make_one_row_and_a_column_must_be_comparable():
    runs = [("a", "val", 9, 10), ("a", "testA", 4, 10), ("b", "testA", 5, 10), ("b", "val", 1, 5)]
    for number, (name, split, hits, size) in enumerate(runs):
        rows = save("p.jsonl", rows_with(hits, size, split=split))
        cli("score", rows, "--name", name, "--out", number)
    assert plain(table(*range(4))) == [
        ["ACC@0.5", "val", "testA", "Avg"],
        ["a", "90.00", "40.00", "65.00"],
        ["b", "20.00", "50.00", "35.00"],
    ]
    warned = cli("report", *range(4), "--format", "latex").stderr
    assert_says(warned, "signatures-differ", "b in val has n:5")
    assert plain(table(0, 1, 2))[2] == ["b", "n/a", "50.00", "n/a"]


def test_models_called_after_their_training_sets_stay_two_rows():
    files = [save(f"ft-{name}/p.jsonl", rows_with(5)) for name in ("refcoco", "refcocog")]
    assert [each[0] for each in table(*files)] == ["run", "ft-refcoco", "ft-refcocog"]


@pytest.mark.parametrize(("models", "underlined"), [("ab", 0), ("abc", 1)])
def test_the_second_is_underlined_among_three(models, underlined):
    averages = [each[-1] for each in table(*map(in_one_file, models))]
    assert averages.count("<ins>55.00</ins>") == underlined


def test_the_user_picks_the_metric_the_names_and_the_order():
    files = list(map(in_one_file, "abc"))
    rows = table(*files, "--metric", "iou", "--names", "A,B,C", "--sort", "IoU", "--decimals", 1)
    assert [(each[0], each[-1]) for each in plain(rows)] == [
        ("IoU", "Avg"),
        ("B", "81.2"),
        ("A", "55.0"),
        ("C", "36.2"),
    ]
    assert_says(cli("report", *files, "--names", "A,B").stderr, "2 names for 3 runs")
    assert_says(cli("report", *files, "--names", "A,A,B").stderr, "one row")
    assert_says(cli("report", *files, "--metric", "ACC@0.55").stderr, "no metric", "--metrics")


def test_crossed_slices_stand_in_groups():
    rows = [
        row(TRUTH if kind == "text" else ELSEWHERE, id=group + kind, group=group, kind=kind)
        for group in ("Dev", "OS")
        for kind in ("icon", "text")
    ]
    assert table(save("p.jsonl", rows), "--by", "group+kind", "--decimals", 0) == [
        ["ACC@0.5", "Dev icon", "Dev text", "OS icon", "OS text", "all"],
        ["p", "0", "100", "0", "100", "50"],
    ]


# Published rows.


def with_published(text):
    files = [
        save(f"{name}.jsonl", rows_with(9, split="val") + rows_with(n, split="testA"))
        for name, n in (("a", 4), ("b", 6))
    ]
    return *files, "--published", save("old.csv", text)


@pytest.mark.parametrize(
    "text",
    [
        "method,val,testA\nOld,91.5,50.1\nHalf,-,70\n",
        "\ufeffModel;TEST_A;Validation;Avg\r\nOld;50,1;91,5;1\r\n\r\nHalf;70;;\r\n",
        "name\tRefCOCO val\trefcoco_testA\nOld\t**91.5**\t50.1%\nHalf\tn/a\t70†\n",
    ],
)
def test_published_rows_are_marked_ranked_and_keep_their_decimals(text):
    assert table(*with_published(text))[1:] == [
        ["Old (quoted)", "**91.5**", "50.1", "<ins>70.8</ins>"],
        ["Half (quoted)", "n/a", "**70**", "n/a"],
        ["a", "<ins>90.00</ins>", "40.00", "65.00"],
        ["b", "<ins>90.00</ins>", "<ins>60.00</ins>", "**75.00**"],
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("name,val\nOld,0.915\n", ["85.3, not 0.853"]),
        ("name,val\nOld,1\n", ["85.3, not 0.853"]),
        ("name,val\nOld,1.1\nNew,100.1\n", ["line 3", "0 to 100"]),
        ("name,val\nOld,100\nNew,good\n", ["line 3", "'good'"]),
        ("name,score\nOld,91\n", ["none of its columns", "name,val,testA"]),
        ("name,val,validation\nOld,91,92\n", ["both val"]),
    ],
)
def test_a_published_table_that_is_unclear_is_refused(text, words):
    result = cli("report", *with_published(text))
    assert result.exit_code == 2
    assert_says(result.stderr, "old.csv", *words)


def test_the_papers_eight_columns_can_be_quoted():
    names = ",".join(
        f"{dataset.replace('refcoco', 'RefCOCO')} {split}" for dataset, split in SPLITS
    )
    text = f",Type,Models,{names},RefCOCOg_val-g\n0,Generalist,Old,11,12,13,14,15,16,17,18,99\n"
    rows = table(in_one_file("a"), "--published", save("old.csv", text))
    assert rows[1][:9] == ["Old (quoted)", *map(str, range(11, 19))]


def test_published_rows_of_one_split_stand_beside_the_headline():
    rows = table(*with_published("name,val\nOld,91\n"), "--split", "val")
    assert rows[0] == ["ACC@0.5", "val"]


def test_a_published_column_without_a_place_is_named():
    result = cli("report", *with_published("name,val,testB\nOld,91,80\n"), "--format", "latex")
    assert_says(result.stderr, "published-left-out", "testB")
    assert result.stdout.count(r"\midrule") == 2


# Sweeps.


@pytest.mark.parametrize("pattern", ["exp/checkpoint-{}/eval/preds.jsonl", "checkpoint-{}.jsonl"])
def test_a_sweep_is_named_by_what_differs_and_in_natural_order(pattern):
    hits = {1000: 7, 200: 9, 30: 2}
    files = [save(pattern.format(step), rows_with(hits[step])) for step in hits]
    names = ["checkpoint-30", "checkpoint-200", "checkpoint-1000"]
    assert [run["name"] for run in cli_json("report", *files)["runs"]] == names
    assert [each[0] for each in table(*files, "--sort", "ACC@0.5")[1:]] == [*names[1:], names[0]]
    assert cli_json("compare", *files)["baseline"] == "checkpoint-1000"

    html = cli("report", *files, "--sort", "ACC@0.5", "--format", "html").stdout
    dots = re.findall(r'<circle cx="(.*?)" cy="(.*?)" r="4"><title>(.*?):', html)
    assert [name for _, _, name in dots] == names
    first, second, third = (float(y) for _, y, _ in dots)
    assert (first - third) / (first - second) == pytest.approx((7 - 2) / (9 - 2), abs=0.01)


def test_names_for_a_sweep_that_a_shell_has_sorted_are_spelled_out():
    files = [save(f"step_{step}/p.jsonl", rows_with(5)) for step in ("10k", 500)]
    assert [each[0] for each in table(*files)[1:]] == ["step_500", "step_10k"]
    assert (
        "step_10k is called early"
        in cli("report", *files, "--names", "early,late", "--format", "latex").stderr
    )
    assert "names-order" not in cli("report", *files[::-1], "--names", "early,late").stdout


def test_the_users_own_order_stays():
    files = [save(f"qwen-{size}b.jsonl", rows_with(5)) for size in (7, 3, 72)]
    assert [each[0] for each in table(*files)[1:]] == ["qwen-7b", "qwen-3b", "qwen-72b"]
