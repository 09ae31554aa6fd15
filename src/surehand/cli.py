"""The `surehand` command. Each subcommand imports its own code, so that the others start quickly."""

import argparse
import json
import os
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from surehand.errors import BAD_INPUT, INTERRUPTED, InputError
from surehand.runtime.collector import collect_rarely


def _changes(arguments: argparse.Namespace) -> dict[str, Any]:
    """The settings given on the command line, by dotted name."""
    from surehand.settings import parse_assignment

    changes = dict(parse_assignment(text) for text in arguments.set)
    return changes | {
        name: value for name in ("seed", "robot", "record") if (value := getattr(arguments, name, None)) is not None
    }


def _run(arguments: argparse.Namespace) -> int:
    from surehand.runtime.run import run_tasks

    return 0 if run_tasks(arguments.tasks, arguments.out, _changes(arguments), arguments.video) else 1


def _report(arguments: argparse.Namespace) -> int:
    from surehand.report.page import write_report

    print(write_report(arguments.run, arguments.out))
    return 0


def _launch(arguments: argparse.Namespace) -> int:
    from surehand.launch.runner import launch

    return launch(arguments.name, arguments.arguments)


def _pretrain(arguments: argparse.Namespace) -> int:
    from surehand.learning.pretrain import pretrain
    from surehand.settings import Settings

    calibration = pretrain(Settings().override(_changes(arguments)), arguments.out, alpha=arguments.alpha)
    print(f"{arguments.out}: {calibration.summary()}")
    return 0


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def _data(arguments: argparse.Namespace) -> Any:
    from surehand.learning.datasets import Data

    return Data(arguments.data, _changes(arguments), arguments.window, arguments.state_topic, arguments.command_topic)


def _train(arguments: argparse.Namespace) -> int:
    from surehand.learning.workflow import train_model

    train_model(_data(arguments), arguments.out, arguments.kind, arguments.alpha, _say)
    return 0


def _calibrate(arguments: argparse.Namespace) -> int:
    from surehand.learning.workflow import calibrate_model

    calibrate_model(arguments.model, _data(arguments), arguments.out, arguments.alpha, _say)
    return 0


def _evaluate(arguments: argparse.Namespace) -> int:
    from surehand.learning.workflow import evaluate_model

    report = evaluate_model(arguments.model, _data(arguments), _say)
    lines = [
        f"{name:<28}{value:.4g}" if isinstance(value, float) else f"{name:<28}{value}" for name, value in report.items()
    ]
    print(json.dumps(report, indent=2) if arguments.json else "\n".join(lines))
    return 0


def _learn(arguments: argparse.Namespace) -> int:
    from surehand.learning.learn import Lesson, learn_in_simulation
    from surehand.settings import Settings

    if arguments.push is not None:
        return _learn_pushing(arguments)
    seconds = 60.0 if arguments.seconds is None else arguments.seconds
    lesson = Lesson(arguments.out, seconds, arguments.alpha, arguments.kind, arguments.random)
    if arguments.live:
        return _learn_live(arguments, "surehand_ros.learn", lesson)
    return 0 if learn_in_simulation(Settings().override(_changes(arguments)), lesson, _say) else 1


def _learn_pushing(arguments: argparse.Namespace) -> int:
    from surehand.learning.pushing import DEFAULT_SECONDS, PushLesson, learn_pushing_in_simulation
    from surehand.settings import Settings

    if arguments.alpha is not None or arguments.kind or arguments.random:
        raise InputError("--push: --alpha, --kind and --random are for the arm's own model")
    seconds = DEFAULT_SECONDS if arguments.seconds is None else arguments.seconds
    lesson = PushLesson(arguments.push, arguments.out, seconds)
    if arguments.live:
        return _learn_live(arguments, "surehand_ros.learn_pushing", lesson)
    learn_pushing_in_simulation(Settings().override(_changes(arguments)), lesson, _say)
    return 0


def _learn_live(arguments: argparse.Namespace, module: str, lesson: Any) -> int:
    from surehand.launch.workspace import build, environment

    if changes := _changes(arguments):
        raise InputError(f"--live: {next(iter(changes))} is a setting of the running stack; give it at launch")
    build()
    options = json.dumps(asdict(lesson), default=str), arguments.namespace
    os.execve(sys.executable, [sys.executable, "-m", module, *options], environment())


def _doctor(arguments: argparse.Namespace) -> int:
    from surehand.doctor import run_doctor

    return run_doctor(arguments.address, arguments.robot)


def _commission(arguments: argparse.Namespace) -> int:
    from surehand.launch.workspace import build, environment

    build()
    options = [str(arguments.out), str(arguments.alpha), arguments.namespace]
    os.execve(sys.executable, [sys.executable, "-m", "surehand_ros.commission", *options], environment())


def _warm(arguments: argparse.Namespace) -> int:
    from surehand.runtime.lockstep import Lockstep
    from surehand.safety.clouds import warm_up
    from surehand.scene.obstacles import Scene
    from surehand.settings import Settings

    print("Compiling any kernels that are not cached yet", flush=True)
    with Lockstep(Settings(), Scene()) as stack:
        warm_up(stack.gate.scene.space)
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="surehand", description="A gated, learned-model controller for the Franka arm."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(function: Any, text: str, settings: bool = False) -> argparse.ArgumentParser:
        sub = commands.add_parser(function.__name__.lstrip("_"), help=text, description=text)
        sub.set_defaults(function=function)
        if settings:
            sub.add_argument("--seed", type=int, metavar="N")
            sub.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="change a setting")
        return sub

    launch = command(_launch, "Start the ROS graph from its launch files.")
    launch.add_argument("name", choices=["sim", "hardware", "rehearsal"])
    launch.add_argument("arguments", nargs="*", metavar="name:=value")
    run = command(_run, "Run task files in the simulator, without ROS.", settings=True)
    run.add_argument("--video", action="store_true", help="also save clip.gif")
    run.add_argument("tasks", nargs="+", type=Path, metavar="TASK")
    run.add_argument("--out", type=Path, required=True, metavar="DIR")
    run.add_argument("--record", metavar="DIR", help="make a bag of each task in this folder")
    pretrain = command(_pretrain, "Train and calibrate a model in the simulator.", settings=True)
    pretrain.add_argument("--robot", choices=["panda", "fr3"])
    pretrain.add_argument("--alpha", type=float, default=0.01, metavar="A", help="the miss rate to calibrate for")
    pretrain.add_argument("--out", type=Path, required=True, metavar="DIR")
    train = command(_train, "Make a calibrated model from bags or CSV logs.", settings=True)
    train.add_argument("--out", type=Path, required=True, metavar="MODEL")
    calibrate = command(_calibrate, "Calibrate a model on data that it was not trained on.", settings=True)
    calibrate.add_argument("--out", type=Path, metavar="FILE", help="by default, the model's own calibration")
    evaluate = command(_evaluate, "Measure a model's error, in rad, and its bound's coverage.", settings=True)
    evaluate.add_argument("--json", action="store_true")
    for sub in (calibrate, evaluate):
        sub.add_argument("model", type=Path, metavar="MODEL")
    for sub in (train, calibrate):
        sub.add_argument("--alpha", type=float, metavar="A", help="the miss rate to calibrate for")
    for sub in (train, calibrate, evaluate):
        sub.add_argument("data", nargs="+", type=Path, metavar="DATA", help="bags, CSV logs, or folders of them")
        sub.add_argument("--robot", choices=["panda", "fr3"])
        sub.add_argument("--window", type=float, metavar="SECONDS", help="how far ahead errors are scored")
        sub.add_argument("--state-topic", metavar="TOPIC", help="in a bag of JointState topics")
        sub.add_argument("--command-topic", metavar="TOPIC", help="in a bag of JointState topics")
    learn = command(_learn, "Exercise the arm, train, calibrate, and keep the model if it is better.", settings=True)
    learn.add_argument("--out", type=Path, required=True, metavar="MODEL")
    learn.add_argument("--robot", choices=["panda", "fr3"])
    learn.add_argument("--seconds", type=float, help="of training data (default: 60, or 120 with --push)")
    learn.add_argument("--push", metavar="NAME", help="play with this tracked object, and learn how it moves instead")
    learn.add_argument("--alpha", type=float, metavar="A", help="the miss rate to calibrate for")
    learn.add_argument("--random", action="store_true", help="exercise at random, not by expected free energy")
    learn.add_argument("--live", action="store_true", help="move the arm of a running stack, and swap its model")
    learn.add_argument("--namespace", default="/", help="that stack's ROS namespace")
    for sub in (train, learn):
        sub.add_argument("--kind", choices=["ensemble", "basis", "gp"], help="default: ensemble, or basis if compliant")
    report = command(_report, "Write one HTML page about a run.")
    report.add_argument("run", type=Path, metavar="RUN", help="a bag, or a task's folder from `surehand run`")
    report.add_argument("--out", type=Path, metavar="FILE", help="by default, report.html in RUN")
    doctor = command(_doctor, "Check the install and, given its address, the arm. Moves nothing.")
    doctor.add_argument("address", nargs="?")
    doctor.add_argument("--robot", choices=["panda", "fr3"])
    commission = command(_commission, "Exercise and calibrate the arm of a launch with commission:=true. It moves.")
    commission.add_argument("--out", type=Path, default=Path("calibration.json"), metavar="FILE")
    commission.add_argument("--alpha", type=float, default=0.01, metavar="A", help="the miss rate to calibrate for")
    commission.add_argument("--namespace", default="/", help="the stack's ROS namespace")
    command(_warm, "Compile the kernels now, so that the first launch need not.")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Without `argv` it takes the process's own arguments, and sets the process up."""
    if argv is None:
        collect_rarely()
        # Torch's and numpy's: the arrays are small, and more threads only wait on each other, or on a live graph.
        os.environ["MKL_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    arguments = _parser().parse_args(argv)
    try:
        return int(arguments.function(arguments))
    except InputError as error:
        print(f"surehand: {error}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
