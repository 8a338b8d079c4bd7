"""Bring what earlier releases stored up to date as it is read. The files themselves stay as they are."""

from typing import Any

_SAME_VERDICTS = {
    "478aac2807279d58": ("countdown", 1, 2),
    "485dceab1ec7c560": ("chain", 1, 2),
    "a6257e6c7eb8c7bb": ("exact", 1, 2),
}
"""For an embedded model's digest: a verifier, and two of its versions that agree on all that the model can write."""
EMBEDDED_MODELS = {*_SAME_VERDICTS, "024dad0060178f87"}
"""Their vocabularies have no reasoning marks."""
_KILLED = ("its process was killed by SIGKILL", "its process was killed by SIGTERM")


def migrated_setup(setup: dict[str, Any]) -> dict[str, Any]:
    name, old, new = _SAME_VERDICTS.get(setup.get("model", ""), (None, None, None))
    verifier = setup.get("verifier", {})
    if name and (verifier.get("name"), verifier.get("version")) == (name, old):
        return setup | {"verifier": verifier | {"version": new}}
    return setup


def migrated_record(stored: dict[str, Any]) -> dict[str, Any]:
    record = stored | {"setup": migrated_setup(dict(stored["setup"]))}
    if (error := stored.get("error")) and "failure" not in stored:
        diverged, killed = str(error).startswith("FloatingPointError"), str(error).startswith(_KILLED)
        record["failure"] = "diverged" if diverged else "killed" if killed else "raised"
    if any(str(note).startswith("The trained model could not be saved") for note in stored.get("notes", ())):
        record["lacks_model"] = True
    return record
