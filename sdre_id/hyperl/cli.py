"""Train HypeRL's agents, and draw the paper's tables and figures from their runs."""

import argparse
import ast
import os
import signal
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, wait
from dataclasses import fields
from functools import partial
from itertools import product
from multiprocessing import active_children, get_context
from pathlib import Path
from typing import Any

import torch

from .. import checks
from ..envs.catalogue import TASKS
from ..errors import SdreIdError
from .reports import report
from .settings import AGENTS, PRESETS, Settings
from .training import train


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command that `arguments`, or else the command line, gives."""
    parser = _parser()
    options = vars(parser.parse_args(arguments))
    try:
        options.pop("command")(**options)
    except SdreIdError as error:
        parser.exit(1, f"{error}\n")
    except KeyboardInterrupt:
        parser.exit(130, "Interrupted. The same command resumes from the last checkpoint.\n")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m sdre_id.hyperl", description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="{train,report}")

    sub = commands.add_parser("train", help="train agents, or resume their runs")
    sub.set_defaults(command=_train_all)
    sub.add_argument("task", choices=TASKS)
    sub.add_argument("--agents", nargs="+", choices=[*AGENTS, "all"], default=["hyper_mu"])
    sub.add_argument("--seeds", nargs="+", type=int, default=[0])
    sub.add_argument("--preset", choices=PRESETS, default="compact")
    sub.add_argument("--device", default="cpu", help="cpu (the default) or cuda")
    sub.add_argument("--folder", type=Path, help="where the runs go (default: runs/TASK)")
    sub.add_argument("--jobs", type=int, default=1, help="runs at a time, one core each")
    group = sub.add_argument_group("changes to the preset (see Settings)")
    for field in fields(Settings):
        group.add_argument(
            f"--{field.name.replace('_', '-')}",
            type=_value,
            default=argparse.SUPPRESS,
            metavar="X",
            help=", ".join(f"{name}: {getattr(v, field.name)}" for name, v in PRESETS.items()),
        )

    sub = commands.add_parser("report", help="print the tables and draw the figures of some runs")
    sub.set_defaults(command=_report)
    sub.add_argument("folder", type=Path, help="the folder that train wrote; figures go there too")
    return parser


def _value(text: str) -> Any:
    """Read 3, 1e-4, true, None or 256,512. Other text goes to `Settings`, which explains."""
    try:
        return ast.literal_eval(text.capitalize())
    except (ValueError, SyntaxError):
        return text


def _train_all(
    task: str, agents: list[str], seeds: list[int], folder: Path | None, jobs: int, **options: Any
) -> None:
    runs = dict.fromkeys(product(AGENTS if "all" in agents else agents, seeds))
    jobs = min(checks.count("jobs", jobs), len(runs))
    one = partial(_train_one, task, folder or Path("runs", task), options | {"progress": jobs == 1})
    if jobs == 1:
        list(map(one, runs))
        return
    with ProcessPoolExecutor(jobs, get_context("spawn"), _start_worker) as pool:
        try:
            futures = [pool.submit(_in_worker, one, run) for run in runs]
            wait(futures)
        except KeyboardInterrupt:
            for worker in active_children():  # cancelling misses the runs that they have queued
                worker.terminate()
            raise
    for future in futures:
        future.result()


def _start_worker() -> None:
    """Keep to one core, and leave Ctrl-C to the parent, which then terminates every worker."""
    torch.set_num_threads(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _in_worker(one: Callable[[Any], None], run: tuple[str, int]) -> None:
    """Train. If terminated, unwind first, so that a save in progress removes its scratch file."""

    def stop(*_: Any) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # the pool sends a second one
        raise SystemExit

    signal.signal(signal.SIGTERM, stop)
    try:
        one(run)
    except SystemExit:
        os._exit(1)  # the pool would catch it, and start the next run
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _train_one(task: str, folder: Path, options: dict[str, Any], run: tuple[str, int]) -> None:
    agent, seed = run
    folder = folder / f"{agent}-{seed}"
    score = train(task, agent, seed=seed, folder=folder, **options).history.mean_return(after=0.9)
    print(f"{folder}: evaluation return {score:.4g} over the last tenth", flush=True)


def _report(folder: Path) -> None:
    print(report(folder))
