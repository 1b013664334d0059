"""A run's learning curves for TensorBoard."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from torch.utils.tensorboard import SummaryWriter

EVENTS = "events.out.tfevents.*"

Row = Mapping[str, float]


@contextmanager
def curves(folder: Path, history: Iterable[Row]) -> Iterator[Callable[[Row], None]]:
    """Write the epochs in `history`, and yield a function that adds a further one.

    Earlier files are replaced, because they may hold epochs that a resumed run will repeat.
    """
    for earlier in folder.glob(EVENTS):
        earlier.unlink()
    with SummaryWriter(str(folder)) as writer:
        for file in folder.glob(EVENTS):
            file.chmod(file.stat().st_mode & ~0o007)

        def add(row: Row) -> None:
            for name, value in row.items():
                if name != "epoch":
                    writer.add_scalar(name, value, int(row["epoch"]))
            writer.flush()

        for row in history:
            add(row)
        yield add
