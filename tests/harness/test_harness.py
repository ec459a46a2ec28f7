"""The adapter against the harness's own transformers back end, on local tasks and a real model."""

import json
import subprocess
import sys

import pytest
from library.built import ROOT, child_environment, use_built_library

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CAPITALS = {
    "France": "Paris",
    "Japan": "Tokyo",
    "Peru": "Lima",
    "Côte d'Ivoire": "Yamoussoukro",
    "Australia": "Canberra",
    "Iceland": "Reykjavík",
}
QUESTION = {
    "doc_to_text": "Question: What is the capital of {{country}}?\nAnswer:",
    "num_fewshot": 2,
    "fewshot_split": "test",
}
TASKS = {
    "choose": {
        **QUESTION,
        "output_type": "multiple_choice",
        "doc_to_choice": "{{cities}}",
        "doc_to_target": "answer",
        "metric_list": [{"metric": "acc"}, {"metric": "acc_norm"}],
    },
    "write": {
        **QUESTION,
        "output_type": "generate_until",
        "doc_to_target": "{{cities[answer]}}",
        "generation_kwargs": {"until": ["\n", "."], "do_sample": False, "max_gen_toks": 12},
        "metric_list": [{"metric": "exact_match"}],
    },
    "read": {
        "output_type": "loglikelihood_rolling",
        "doc_to_text": "",
        "doc_to_target": "{{text}}",
        "metric_list": [{"metric": "word_perplexity"}],
    },
}


@pytest.fixture(scope="module")
def tasks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tasks")
    text = (ROOT / "tests/data/real/text.txt").read_text()
    rows = [
        {
            "country": country,
            "cities": [*CAPITALS.values()],
            "answer": at,
            "text": text[: 40 + 120 * at],
        }
        for at, country in enumerate(CAPITALS)
    ]
    (folder / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    files = {"data_files": {"test": str(folder / "rows.jsonl")}}
    for name, task in TASKS.items():
        data = {"task": name, "dataset_path": "json", "dataset_kwargs": files, "test_split": "test"}
        (folder / f"{name}.yaml").write_text(json.dumps(data | task))
    return folder


def evaluate(module, model, arguments, tasks, folder, *flags):
    """Each task's results, and its responses to each document."""
    use_built_library()
    command = [sys.executable, "-m", module, "--model", model, "--tasks", ",".join(TASKS)]
    command += ["--model_args", f"pretrained={MODEL},{arguments}", "--include_path", tasks]
    command += ["--device", "cpu", "--log_samples", "--output_path", folder, *flags]
    done = subprocess.run(
        command, env=child_environment(), capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    responses = {}
    for name in TASKS:
        [samples] = folder.rglob(f"samples_{name}_*.jsonl")
        lines = samples.read_text().splitlines()
        responses[name] = [each for line in lines for each in json.loads(line)["filtered_resps"]]
    return json.loads(next(folder.rglob("results_*.json")).read_text())["results"], responses


# The first length cuts contexts, and splits the longer texts into windows.
@pytest.mark.parametrize(("length", "flags"), [(40, []), (512, ["--apply_chat_template"])])
def test_it_scores_as_transformers_does(tasks, tmp_path, length, flags):
    limit = f"max_length={length}"
    results, own = evaluate("lathe.harness", "lathe", limit, tasks, tmp_path / "own", *flags)
    reference = f"{limit},dtype=float32"
    wanted, theirs = evaluate("lm_eval", "hf", reference, tasks, tmp_path / "theirs", *flags)

    assert len(own["choose"]) == len(CAPITALS) ** 2
    # The KV cache is f16.
    assert [float(value) for value, _ in own["choose"]] == pytest.approx(
        [float(value) for value, _ in theirs["choose"]], abs=0.05
    )
    assert [is_greedy for _, is_greedy in own["choose"]] == [each for _, each in theirs["choose"]]
    assert own["write"] == theirs["write"]
    assert [*map(float, own["read"])] == pytest.approx([*map(float, theirs["read"])], rel=0.001)
    for task, metric in [("choose", "acc"), ("choose", "acc_norm"), ("write", "exact_match")]:
        assert results[task][f"{metric},none"] == wanted[task][f"{metric},none"]
