"""Runs a Python program as `python` would, with halfk in each ONNX Runtime session that would run on the CPU.
The program's own Python processes get halfk too."""

import argparse
import itertools
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NoReturn

from . import CHECK_VARIABLE, OPTIONS_VARIABLE, REPORT_VARIABLE
from .report import describe_folder

STARTUP = Path(__file__).with_name("startup")  # its sitecustomize runs as each Python starts
PROVIDERS_OPTIONS = "precision", "fp32_as_fp16", "take_all"
PYTHONS_SWITCHES = re.compile("-[bBdEiIOPqRsSuvx]+")


def split(arguments: list[str]) -> tuple[list[str], list[str]]:
    """halfk-run's flags, which come first and are long, and then the program's command line, untouched."""
    end = 0
    while end < len(arguments) and re.match("--.|-h$", arguments[end]):
        end += 2 if arguments[end] == "--precision" else 1
    return arguments[:end], arguments[end + (arguments[end : end + 1] == ["--"]) :]


def parse_arguments() -> tuple[argparse.Namespace, list[str]]:
    usage = "halfk-run [FLAG...] (SCRIPT | -m MODULE | -c CODE | COMMAND) [ARG...]"
    parser = argparse.ArgumentParser("halfk-run", usage, __doc__, allow_abbrev=False)
    parser.add_argument(
        "--report",
        action="store_true",
        help="at exit, print each model's runs, time, and halfk's share of it",
    )
    parser.add_argument(
        "--check",
        action="store_true",
        help="also report error and speed against stock, on a model's first inputs",
    )
    options = parser.add_argument_group("the provider's options")
    options.add_argument(
        "--precision", choices=["normwise", "accurate", "strict", "fast"], default="normwise"
    )
    options.add_argument(
        "--fp32-as-fp16", action="store_true", help="hold activations as fp16, with its range"
    )
    options.add_argument("--take-all", action="store_true", help="take nodes even where that does not pay")
    flags, program = split(sys.argv[1:])
    args = parser.parse_args(flags)
    if not program:
        parser.error("name a program to run")
    if set("EIS") & set("".join(itertools.takewhile(PYTHONS_SWITCHES.fullmatch, program))):
        parser.error("halfk cannot be switched on under Python's -E, -I or -S")
    return args, program


def command_for(program: list[str]) -> list[str]:
    """A name that is no file here may be an installed command, such as `piper` or `uvicorn`."""
    is_for_python = os.path.exists(program[0]) or program[0].endswith(".py")
    installed = None if is_for_python else shutil.which(program[0])
    return [installed, *program[1:]] if installed else [sys.executable, *program]


def run_to_its_end(command: list[str]) -> int:
    """The terminal interrupts the program itself. A supervisor's signals are passed on."""
    child = subprocess.Popen(command, close_fds=False)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform != "win32":
        for number in signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2:
            signal.signal(number, lambda number, _: child.send_signal(number))
    return child.wait()


def exit_as(status: int) -> NoReturn:
    """A negative status is the signal that ended the program."""
    if status < 0:
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    sys.exit(status)


def main() -> None:
    args, program = parse_arguments()
    command = command_for(program)
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(STARTUP), os.environ.get("PYTHONPATH")]))
    os.environ[OPTIONS_VARIABLE] = json.dumps({name: vars(args)[name] for name in PROVIDERS_OPTIONS})
    if not args.report and not args.check:
        if sys.platform != "win32":  # where exec would not wait
            os.execv(command[0], command)
        exit_as(run_to_its_end(command))
    with tempfile.TemporaryDirectory(prefix="halfk-run-", ignore_cleanup_errors=True) as folder:
        os.environ[REPORT_VARIABLE] = folder
        os.environ[CHECK_VARIABLE] = "1" if args.check else ""
        status = run_to_its_end(command)
        print(describe_folder(Path(folder)), file=sys.stderr, flush=True)
    exit_as(status)
