"""Say what went wrong in a run, and in which plugin."""

import os
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import NamedTemporaryFile

from zoo.api import Environment, InputError, Plugin
from zoo.results.records import Record


class RunFailed(RuntimeError):
    """Fails one run. Its text is the harness's own, with no path and no secret, so the board shows it."""


def failed(run: Record, error: BaseException) -> Record:
    """An exception's text may hold anything, so the stored part names only its type and its plugin."""
    diverged = isinstance(error, FloatingPointError)
    cause = f"{type(error).__name__}: it diverged" if diverged else type(error).__name__
    return replace(
        run,
        error=str(error) if isinstance(error, RunFailed) else cause + _place(error),
        failure="diverged" if diverged else "raised",
        error_text=_logged(f"{run.name}, seed {run.seed}", error),
    )


@contextmanager
def naming_plugins(title: str) -> Iterator[None]:
    """For work outside a run: a plugin's or an environment's exception becomes a message."""
    try:
        yield
    except Exception as error:
        if isinstance(error, InputError) or not _place(error):
            raise
        raise InputError(_logged(title, error)) from error


def describe_failure(error: BaseException) -> str:
    """For the terminal alone."""
    return f"{type(error).__name__}: {error}{_place(error)}"


def _place(error: BaseException) -> str:
    """The innermost plugin on the stack, unless that had called back into the harness."""
    place = ""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        owner = frame.f_locals.get("self")
        if isinstance(owner, Plugin):
            place = f" (in the {owner.kind} '{getattr(owner, 'name', type(owner).__name__)}')"
        elif isinstance(owner, Environment):
            place = f" (in the environment {type(owner).__name__})"
        elif type(owner).__module__.startswith(("zoo.harness.", "zoo.engine.")):
            place = ""
    return place


def _logged(title: str, error: BaseException) -> str:
    log = _write_log(title, error)
    return describe_failure(error) + (f"; the traceback is in {log}" if log else "")


def _write_log(title: str, error: BaseException) -> str | None:
    """Outside the result folder, which people share whole. Only the user can read the file."""
    with suppress(OSError, RuntimeError):
        folder = Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state").expanduser() / "rlvr-zoo"
        folder.mkdir(parents=True, exist_ok=True)
        with NamedTemporaryFile(
            "w", encoding="utf-8", errors="backslashreplace", dir=folder, prefix="failure-", suffix=".log", delete=False
        ) as log:
            log.write(f"{title}\n{''.join(traceback.format_exception(error))}")
        return log.name
    return None
