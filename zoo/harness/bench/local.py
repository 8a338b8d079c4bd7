"""Give each run a process of its own, so that no crash, however hard, takes another run with it."""

import fcntl
import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from math import ceil
from multiprocessing import forkserver
from multiprocessing.connection import Connection, wait
from types import ModuleType
from typing import Any

import torch

from zoo.api import InputError
from zoo.engine.distributed.ranks import exit_with_parent
from zoo.harness import registry
from zoo.harness.bench import signals
from zoo.harness.devices import Slot
from zoo.harness.failures import failed
from zoo.harness.identity.digests import KNOWN_FILES
from zoo.harness.run import Job, Paused, Report, execute
from zoo.harness.setup.setup import Setup
from zoo.log import log
from zoo.results.records import Record

_LEAST_GRACE_SECONDS = 20


@dataclass
class _Running:
    job: Job
    slot: Slot
    process: Any
    has_trained: bool = False
    seconds_to_stop: float = 0.0


def launch(
    setup: Setup, jobs: Sequence[Job], slots: Sequence[Slot], report: Callable[[Record, Report], None]
) -> Generator[Record, None, None]:
    """Yield each run's record as it ends. Input that a run refuses stops the bench only if no run has trained yet."""
    context = _context(slots[0])
    waiting, free = deque(jobs), list(slots)
    running: dict[Any, _Running] = {}
    training_began = False
    patience = ExitStack()
    try:
        while (waiting or running) and not signals.requested():
            while waiting and free and not signals.requested():
                job, slot = waiting.popleft(), free.pop(0)
                receiver, sender = context.Pipe()
                process = context.Process(target=_work, args=(job, slot, sender))
                with _main_module_hidden():
                    process.start()
                sender.close()
                running[receiver] = _Running(job, slot, process)
                # As an argument, so large a value would block for ever on a process that died while starting.
                with suppress(OSError):
                    receiver.send((KNOWN_FILES, registry.GIVEN, dict(os.environ)))
                    receiver.send(setup)
                report(job.record, Report())
                # Only from here on: the first start takes seconds, and a signal during it has nothing to wait for.
                patience.enter_context(signals.postponed())
            for receiver in wait(list(running), timeout=0.1):
                if signals.requested():
                    break
                message = _receive(receiver, running[receiver])
                if isinstance(message, InputError):
                    if not training_began:
                        raise InputError(f"{running[receiver].job.record.name}: {message}")
                    message = failed(running[receiver].job.record, message)
                if isinstance(message, Report):
                    training_began = running[receiver].has_trained = True
                    running[receiver].seconds_to_stop = message.seconds_to_stop
                    report(running[receiver].job.record, message)
                    continue
                ended = running.pop(receiver)
                ended.process.join(5)  # Lets it release its semaphores.
                _stop(receiver, ended)
                free.append(ended.slot)
                assert message is not None
                yield message
        if signals.requested():
            yield from _pause(running)
    finally:
        for receiver, run in running.items():
            _stop(receiver, run)
        patience.close()


def grant_grace(needs: Iterable[float]) -> float:
    """Say how long runs have to stop, and return when that time is up."""
    seconds = max(_LEAST_GRACE_SECONDS, ceil(max(needs)))
    log.info(f"stopping; runs have {seconds} s to checkpoint, unless you signal again")
    return time.monotonic() + seconds


def _pause(running: dict[Any, _Running]) -> Iterator[Record]:
    """Let the runs that have trained write a checkpoint. One that finishes instead still gives its record."""
    awaited = [receiver for receiver, run in running.items() if run.has_trained or receiver.poll()]
    if not awaited:
        return
    deadline = grant_grace(running[receiver].seconds_to_stop for receiver in awaited)
    for receiver in awaited:
        with suppress(OSError):
            receiver.send("stop")
    while awaited and (left := deadline - time.monotonic()) > 0:
        for receiver in wait(awaited, left):
            if not isinstance(message := _receive(receiver, running[receiver]), Report):
                awaited.remove(receiver)
                # A run that the same signal ended has not failed.
                if isinstance(message, Record) and not message.error:
                    yield message


@contextmanager
def _main_module_hidden() -> Iterator[None]:
    """Or a new process would run the caller's script again, which a script with no `__main__` guard cannot bear."""
    main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main


def warm_up() -> None:
    """Have the fork server do its imports while this process loads the problems."""
    if not torch.cuda.is_available() and _context(Slot("cpu", 1)).get_start_method() == "forkserver":
        with _main_module_hidden():
            forkserver.ensure_running()


def _context(slot: Slot) -> Any:
    # Forking from a server that has done the imports saves seconds per run, but CUDA does not survive a fork.
    if slot.device != "cpu" or sys.platform != "linux":
        return multiprocessing.get_context("spawn")
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["zoo.harness.bench.fork_server"])
    return context


def _receive(receiver: Any, run: _Running) -> Record | InputError | Report | None:
    """None says that the run has paused."""
    try:
        return receiver.recv()
    except (EOFError, OSError):
        run.process.join()
        code = run.process.exitcode
        cause = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"
        hint = ", perhaps for lack of memory" if code == -9 else ""
        from_outside = -code in (signal.SIGKILL, signal.SIGTERM)
        return replace(
            run.job.record, error=f"its process {cause}{hint}", failure="killed" if from_outside else "crashed"
        )


def _stop(receiver: Any, run: _Running) -> None:
    run.process.kill()
    run.process.join()
    receiver.close()


def _work(job: Job, slot: Slot, sender: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The bench handles Ctrl-C.
    # SIGTERM is left to end the run. It may have hit the verifier's workers too, and then this batch must not count.
    os.dup2(2, 1)  # Whatever a plugin prints is not a result.
    threading.Thread(target=exit_with_parent, daemon=True).start()
    result: Record | InputError | None
    try:
        known_files, given, environment = sender.recv()
        KNOWN_FILES.update(known_files)
        registry.GIVEN.update(given)
        os.environ.update(environment)  # The fork server's is that of the process's first bench.
        setup = sender.recv()
        _be_killed_with_parent()
        gc.freeze()  # Or each full collection walks all libraries and problems, and copies the pages of the fork.
        result = execute(setup, job, slot, sender.send, sender.poll)
    except Paused:
        result = None
    except InputError as error:
        result = error
    except Exception as error:
        result = failed(job.record, error)
    sys.stdout.flush()
    sys.stderr.flush()
    sender.send(result)


def _be_killed_with_parent() -> None:
    """Have Linux send SIGKILL when the parent's pipe closes. No thread can act while C code holds the interpreter."""
    if sys.platform == "linux" and (parent := multiprocessing.parent_process()):
        with suppress(OSError):
            fcntl.fcntl(parent.sentinel, fcntl.F_SETOWN, os.getpid())
            fcntl.fcntl(parent.sentinel, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(parent.sentinel, fcntl.F_SETFL, os.O_ASYNC)
