"""Every `zoo` command in the manual's code blocks and its table of recipes, on small files of the names that it uses.

A random model stands for each pretrained one, and sizes are cut. Commands that need more are only parsed.
"""

import json
import re
import shlex
import shutil
import sqlite3
from argparse import ArgumentParser
from contextlib import closing
from importlib import import_module
from pathlib import Path

import pandas as pd
import pytest
from markdown_it import MarkdownIt
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoModelForSequenceClassification, PreTrainedTokenizerFast

from small_models import build

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "leaderboards/README.md", *sorted(ROOT.glob("docs/*.md"))]
# A cluster, vLLM, an account, the hub's data, or an installed package. tests/cli/test_new.py goes that last way.
NEEDS_MORE = re.compile(r"--ray|vllm|wandb|gsm8k|rover-math|math-500|BOARD|my-idea|CLONE")
EVALUATION = ["--limit", 2, "--samples", 1]
TRAINING = [*EVALUATION, "--budget", "1step", "--seeds", 1, "--prompts", 2, "--group-size", 2]
SIZES = {"eval": EVALUATION, "bench": TRAINING, "tune": [*TRAINING, "--trials", 1]}
SAVED = [
    ("rewards.py", "rewards", "def brevity"),
    ("optimist.py", "plugins", "class Optimist"),
    ("corridor.py", "gymnasium", "class Corridor"),
    ("corridor.toml", "gymnasium", "corridor.py@"),
]
"""The files that a page has the reader save, each with words that only its block holds."""


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def blocks(page):
    return [token.content for token in tokens(page) if token.type == "fence"]


COMMANDS = [
    shlex.join(shlex.split(line, comments=True))
    for page in PAGES
    for block in blocks(page)
    for line in re.findall(r"^(?:exec )?(zoo .*)", block.replace("\\\n", " "), re.MULTILINE)
]
COMMANDS += re.findall(r"\| `(zoo .*?)` \|", (ROOT / "docs/recipes.md").read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    letters = ["<end>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    core = Tokenizer(models.BPE({letter: place for place, letter in enumerate(letters)}, []))
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    chat = "{% for m in messages %}{{ m.role }}: {{ m.content }}<end>{% endfor %}"
    chat += "{% if add_generation_prompt %}assistant: {% endif %}"
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=core, eos_token="<end>", chat_template=chat)
    policy = build(vocab_size=len(letters), max_position_embeddings=4096, eos_token_id=0)
    judge = AutoModelForSequenceClassification.from_config(policy.config)
    for name, model in (("MODEL", policy), ("checkpoint", policy), ("ID_OR_FOLDER", judge)):
        model.save_pretrained(folder / name)
        tokenizer.save_pretrained(folder / name)

    sums = pd.DataFrame({"question": f"What is {n} + 1?", "answer": str(n + 1)} for n in range(40))
    rows = {
        "train.jsonl": sums[10:],
        "test.jsonl": sums[:10],
        "problems.jsonl": sums,
        "quiz.jsonl": pd.DataFrame({"frage": sums.question, "gold": [{"value": text} for text in sums.answer]}),
        "samples.jsonl": pd.DataFrame({"id": ["a/0", "a/1"], "answer": "2", "completion": ["2", "3"]}),
    }
    for name, frame in rows.items():
        frame.to_json(folder / name, orient="records", lines=True)
    sums.to_csv(folder / "problems.csv", index=False)
    sums[:12].to_csv(folder / "quiz.csv", index=False)
    question = {"question": "Where does the Orm end?", "answer": "Tarn", "context": [["Orm", ["It ends in Tarn."]]]}
    for name in ("questions.json", "morehopqa_final_150samples.json"):
        (folder / name).write_text(json.dumps([question]))
    (folder / "questions.csv").write_text("question,query,db_name\nHow many towns?,SELECT count(*) FROM towns,map\n")
    queries = "".join(f"What is {n} more than the towns?,SELECT count(*) + {n} FROM towns,map\n" for n in range(40))
    (folder / "queries.csv").write_text(f"question,query,db_name\n{queries}")
    with closing(sqlite3.connect(folder / "map.sqlite")) as database:
        database.executescript("CREATE TABLE towns (name); INSERT INTO towns VALUES ('Vell');")
    for name, page, word in SAVED:
        (source,) = (block for block in blocks(ROOT / "docs" / f"{page}.md") if word in block)
        (folder / name).write_text(re.sub(r"HuggingFaceTB/[\w-]+", "MODEL", source), encoding="utf-8")
    guide = blocks(ROOT / "docs" / "plugins.md")
    ideas = [block for block in guide if re.search("^class (?!Optimist)", block, re.M)]
    (folder / "ideas.py").write_text("\n\n".join(ideas), encoding="utf-8")
    shutil.copytree(ROOT / "leaderboards", folder / "leaderboards", ignore=shutil.ignore_patterns("local"))
    return folder


@pytest.mark.parametrize("command", COMMANDS)
def test_its_flags_exist(command):
    _, name, *words = shlex.split(command)
    import_module(f"zoo.cli.{name}").configure(parser := ArgumentParser(allow_abbrev=False))
    assert parser.parse_known_args(words)[1] == []


@pytest.mark.slow
@pytest.mark.parametrize("command", [command for command in COMMANDS if not NEEDS_MORE.search(command)])
def test_it_runs(command, folder, monkeypatch, zoo):
    monkeypatch.chdir(folder)
    shutil.rmtree("leaderboards/local", ignore_errors=True)
    _, name, *words = shlex.split(re.sub(r"HuggingFaceTB/\S+", "MODEL", command))
    status, output, error = zoo(name, *words, *SIZES.get(name, []), *["--max-tokens", 8] * ("--model" in words))
    assert status == 0 and output, error
    if "corridor-board" in words:
        rows = json.loads((folder / "corridor-board/leaderboard.json").read_text(encoding="utf-8"))["rows"]
        assert len(rows) == 3 and all(row["metrics"]["turns"]["mean"] >= 1 for row in rows)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["EntropyBonus", "Familiar", "Revisit", "LastNumber", "Squares", "SmallSquares", "Reworded", "Finished"]
)
def test_the_guides_examples_conform(name, folder, monkeypatch, zoo):
    monkeypatch.chdir(folder)
    status, output, error = zoo("check", f"ideas.py@{name}")
    assert status == 0, output + error


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_its_links_lead_somewhere(page):
    inlines = [child for token in tokens(page) for child in token.children or ()]
    targets = [child.attrs.get("href") or child.attrs.get("src") for child in inlines if child.attrs]
    files = [target.partition("#")[0] for target in targets if target and "://" not in target]
    assert [file for file in files if not (page.parent / file).exists()] == []
