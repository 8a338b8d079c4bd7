"""`zoo eval` with a real model on real problems."""

import json

import pytest

from support import downloaded_or_skip

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tool", "file"),
    [("search", "morehopqa/morehopqa_final_150samples.json"), ("sql", "sql-eval/questions_gen_sqlite.csv")],
)
@pytest.mark.long
def test_eval_plays_tool_episodes_and_stores_transcripts(zoo, shared_data, tmp_path, tool, file):
    downloaded_or_skip(MODEL)
    status, out, err = zoo(
        *("eval", "--model", MODEL, "--task", f"tools:task={shared_data / file}:tools={tool}:turns=3"),
        *("--limit", 2, "--samples", 1, "--max-tokens", 32, "--set", "threads=1"),
        *("--transcripts", tmp_path / "transcripts.txt", "--json"),
    )
    assert status == 0, err
    result, text = json.loads(out), (tmp_path / "transcripts.txt").read_text()
    assert (result["problems"], result["errors"]) == (2, 0)
    assert text.count("\n=== problem") == text.count("You can call a tool") == text.count("\n--- gold answer") == 2
    assert text.count("\n--- reply") == 2 * result["turns"]
    assert text.count("\n    <information>\n") >= 2 * result["tool calls"]
