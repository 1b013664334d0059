"""Time a training step on the CPU when OpenMP's waiting threads spin and when they sleep.

Both policies are timed on an idle machine, and then beside a program that keeps one core busy.
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator

POLICIES = {"spinning": {}, "sleeping": {"OMP_WAIT_POLICY": "PASSIVE"}}


def step_on_request() -> None:
    """Run one training step for each line on standard input, and print how long it took.

    OpenMP reads its wait policy only once, so each policy runs this loop in its own process.
    """
    import torch
    import torchvision

    net = torchvision.models.resnet18(num_classes=2).to(memory_format=torch.channels_last)
    optimizer = torch.optim.Adam(net.parameters(), fused=True)
    images = torch.rand(32, 3, 128, 128).to(memory_format=torch.channels_last)
    for _ in sys.stdin:
        started = time.perf_counter()
        optimizer.zero_grad()
        net(images).square().mean().backward()
        optimizer.step()
        print(time.perf_counter() - started, flush=True)


@contextlib.contextmanager
def running(*arguments: str, **variables: str) -> Iterator[subprocess.Popen]:
    """Start a Python process with extra environment variables, and kill it when the block ends."""
    inherited = {name: value for name, value in os.environ.items() if name != "OMP_WAIT_POLICY"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, *arguments], env=inherited | variables, **pipes) as one:
        try:
            yield one
        finally:
            one.kill()


def time_in_turns(trainers: dict[str, subprocess.Popen], rounds: int) -> dict[str, object]:
    """Return the median step time under each wait policy, and the ratio between the two.

    The training processes take turns, after a warm-up step that is not counted.
    """
    seconds: dict[str, list[float]] = {name: [] for name in trainers}
    for _ in range(rounds + 1):
        for name, trainer in trainers.items():
            print(file=trainer.stdin, flush=True)
            seconds[name].append(float(trainer.stdout.readline()))
    pairs = list(zip(seconds["sleeping"], seconds["spinning"], strict=True))[1:]
    ratios = [sleeping / spinning for sleeping, spinning in pairs]
    return {
        **{f"{name}_seconds": round(statistics.median(s[1:]), 2) for name, s in seconds.items()},
        "ratio": round(statistics.median(ratios), 2),
        "spread": [round(min(ratios), 2), round(max(ratios), 2)],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--trainer", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.trainer:
        return step_on_request()
    with contextlib.ExitStack() as stack:
        trainers = {
            name: stack.enter_context(running(__file__, "--trainer", **variables))
            for name, variables in POLICIES.items()
        }
        result = {"idle": time_in_turns(trainers, arguments.rounds)}
        stack.enter_context(running("-c", "while True: pass"))
        result["busy"] = time_in_turns(trainers, arguments.rounds)
    print(json.dumps(result))


if __name__ == "__main__":
    main()
