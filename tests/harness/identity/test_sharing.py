"""Nothing that is stored or shown holds a secret, or a folder of the user's machine."""

import json
import shlex
from argparse import ArgumentParser

import pytest
from hypothesis import given
from hypothesis import strategies as st

from zoo.api import InputError, Verifier
from zoo.cli.bench import configure
from zoo.harness import registry
from zoo.harness.identity.options import described_options
from zoo.harness.identity.sharing import shared_spec, shared_text, shared_value
from zoo.harness.registry.entrants import Entrant, parse_entrants
from zoo.interface.arguments import SETUP_FLAGS, SetupFlags
from zoo.results.command import commands
from zoo.results.formats.text import printable
from zoo.results.records import Record

JUDGE = """
import os
def judge(completions, api_key="", config="", log_file="", **columns):
    return [len(text) % 2 for text in completions]
def boom(completions, **columns):
    raise ConnectionError(f"{__file__} was refused with {os.environ['VENDOR_LOGIN']}")
"""


@pytest.mark.parametrize(
    ("typed", "shared"),
    [
        ("r.py@f:api_key=plain", "r.py@f:api_key=WITHHELD"),
        ("r.py@f:openaiApiKey='a b':scale=2", 'r.py@f:openaiApiKey="WITHHELD":scale=2'),
        ("r.py@f:password=1234", "r.py@f:password=WITHHELD"),
        ("r.py@f:x=sk-proj-abcdefgh", "r.py@f:x=WITHHELD"),
        ("r.py@f:x=hf_aBcDeFgHiJ", "r.py@f:x=WITHHELD"),
        (
            'r.py@f:url="https://me:pw@host/v1?api_key=abc&n=2"',
            'r.py@f:url="https://WITHHELD@host/v1?api_key=WITHHELD&n=2"',
        ),
        ('r.py@f:headers={Authorization="Basic abc"}', 'r.py@f:headers={"Authorization"="WITHHELD"}'),
        ("ead:base='/usr/me/a.py@A:secret=abc'", 'ead:base="a.py@A:secret=WITHHELD"'),
        ("ead:base=/usr/me/a.py@A:base.hf_token=abc", "ead:base=a.py@A:base.hf_token=WITHHELD"),
        ("'/usr/my files/r.py'@f", "'/usr/my files/r.py'@f".replace("/usr/my files/", "")),
        ("'/usr/my files/r.py@f'", "'r.py@f'"),
        ("~/work/r.py@f:log=/usr/me/new.txt", "r.py@f:log=new.txt"),
        ("../../me/r.py@f:files=['/usr/a/x', 'y']", 'r.py@f:files=["x","y"]'),
        ('r.py@f:run="python /usr/me/a.py /usr/me/b"', 'r.py@f:run="python a.py b"'),
        ('r.py@f:db="sqlite:////usr/me/a.db"', 'r.py@f:db="sqlite:///a.db"'),
    ],
)
def test_secrets_and_folders_are_left_out_of_a_spec(typed, shared):
    assert shared_spec(typed) == shared == shared_spec(shared)


@pytest.mark.parametrize(
    "typed",
    [
        "dapo: clip_high = 0.3:lr=1e-4",
        "exact:separator=/",
        "rewards/r.py@f:model=Qwen/Qwen2.5-Math-1.5B-Instruct:max_tokens=64:eos_token='</s>'",
        "r.py@f:pattern='/\\d+/':suffix=/no_think:api_key_env=MY_KEY:cls=Qwen2ForSequenceClassification",
        'r.py@f:url="http://localhost:8000/v1/usr"',
    ],
)
def test_all_else_stays_as_it_was_typed(typed):
    assert shared_spec(typed) == typed


@pytest.mark.parametrize(
    ("name", "values"), [("key", ["first", "second"]), ("x", ["9f8a7c6b5d4e3f21", "1f8a7c6b5d4e3f29"])]
)
def test_what_may_be_a_secret_or_a_setting_is_withheld_and_still_told_apart(name, values):
    marks = {shared_value(value, name) for value in values}
    assert len(marks) == 2 and all(mark.startswith("WITHHELD-") for mark in marks)


def test_a_secret_of_the_environment_is_known_under_any_name(monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", "opensesame")
    assert shared_spec("r.py@f:x=opensesame") == "r.py@f:x=WITHHELD"
    assert shared_text("opensesame in /usr/me/a.py, not 1/usr/2") == "WITHHELD in a.py, not 1/usr/2"


def test_files_of_one_name_stay_two_rows_and_two_keys_do_not(tmp_path):
    for folder in "ab":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "r.py").write_text(JUDGE)
    rows = parse_entrants("grpo", None, f"{tmp_path}/a/r.py@judge,{tmp_path}/b/r.py@judge")
    assert [row.name for row in rows] == ["grpo / a/r.py@judge", "grpo / b/r.py@judge"]
    with pytest.raises(InputError, match="api_key=WITHHELD' is listed twice"):
        parse_entrants("grpo", None, ",".join(f"{tmp_path}/a/r.py@judge:api_key={key}" for key in "xy"))


def test_a_run_depends_on_the_files_that_options_name_and_not_on_its_key_or_its_own_log(tmp_path):
    (tmp_path / "r.py").write_text(JUDGE)
    (config := tmp_path / "weights.json").write_text("1")

    def plugins(key="a"):
        return Entrant("grpo", rewards=f"{tmp_path}/r.py@judge:api_key={key}:config={config}:log_file={log}").build()

    (log := tmp_path / "paid.txt").write_text("1")
    before, described = plugins().fingerprint(), plugins().describe()
    log.write_text("12")
    assert plugins("b").fingerprint() == before and plugins().changed_since(described) is None
    config.write_text("2")
    assert plugins().fingerprint() != before and "option 'config'" in plugins().changed_since(described)


def test_a_verifier_is_told_by_the_contents_of_its_files_and_not_by_their_place(tmp_path):
    (tmp_path / "v.py").write_text(
        "from zoo.api import Verifier\nclass V(Verifier):\n    rules: str\n    def verify(self, attempt): ..."
    )

    def described(folder, content):
        (tmp_path / folder).mkdir()
        (rules := tmp_path / folder / "rules.json").write_text(content)
        return described_options(registry.create(Verifier, f"{tmp_path}/v.py@V:rules={rules}"))

    assert described("a", "1") == described("b", "1") != described("c", "2")


def parsed(words):
    configure(parser := ArgumentParser())
    return SetupFlags.of({key: getattr(parser.parse_args(words), key) for key in SETUP_FLAGS})


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=12))
def test_the_command_on_the_board_gives_the_same_template(text):
    typed = parsed(["--algos=grpo", f"--set=template=Q:\n{text}\n\t{{prompt}}\n/usr/lib A:"])
    record = Record("grpo", 0, {}, {}, flags=[*typed.shared(), "--algos=grpo"])
    (line,) = commands({"grpo": [record]}, "base", "pass@1")
    assert parsed(shlex.split(printable(line))[2:]).suite() == typed.suite()


@pytest.mark.slow
def test_a_result_folder_can_be_shared_whole(zoo, tmp_path, monkeypatch):
    (private := tmp_path / "alice").mkdir()
    (private / "r.py").write_text(JUDGE)
    monkeypatch.setenv("VENDOR_LOGIN", "hunter2")
    rewards = f"outcome+{private}/r.py@judge:api_key=swordfish,{private}/r.py@boom"
    small = ["--budget", "1steps", "--seeds", "1", "--limit", "2", "--prompts", "2", "--untuned"]
    status, out, error = zoo("bench", "--algos", "grpo", "--rewards", rewards, *small, "--out", tmp_path / "out")
    files = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    shared = b" ".join([out.encode(), *(path.name.encode() + path.read_bytes() for path in files)])
    assert status == 1 and not [word for word in (b"alice", b"swordfish", b"hunter2") if word in shared]
    assert "seed 0 FAILED (ConnectionError (in the reward 'r.py@boom'))" in out and "swordfish" not in error
    (command,) = json.loads((tmp_path / "out" / "leaderboard.json").read_text())["commands"]
    assert "r.py@judge:api_key=WITHHELD" in command and "# A value was withheld" in command
    with open(error.partition("the traceback is in ")[2].partition("\n")[0]) as log:  # noqa: PTH123
        assert "refused with hunter2" in error and "refused with hunter2" in log.read()
    assert "Traceback" not in error
