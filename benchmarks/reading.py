"""Time `read_trajectories` on each format, beside the library that people would otherwise use.

    python benchmarks/reading.py [--steps 1000000] [--formats csv,parquet]

The log has 10 state columns, 2 action columns and episodes of 100 steps. Each reading runs in a
fresh process, and its imports are not timed. The pandas peer also does the least that a log needs:
it sorts by episode and step and takes the arrays out. Peers that are not installed are skipped.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

import h5py
import numpy as np
import pandas as pd

LENGTH = 100


def underscored(name: str) -> str:
    return name.replace(".", "_")


TABLES = {
    "csv": (lambda table, path: table.to_csv(path, index=False), pd.read_csv),
    "parquet": (pd.DataFrame.to_parquet, pd.read_parquet),
    "jsonl": (
        lambda table, path: table.to_json(path, orient="records", lines=True),
        lambda path: pd.read_json(path, lines=True),
    ),
    "dta": (lambda table, path: table.rename(columns=underscored).to_stata(path), pd.read_stata),
    "xlsx": (
        lambda table, path: table.to_excel(path, index=False),
        lambda path: pd.read_excel(path, engine="calamine"),
    ),
}
FORMATS = [*TABLES, "d4rl", "ogbench", "d3rlpy", "minari"]


def write(form: str, path: Path, steps: int) -> None:
    rng = np.random.default_rng(0)
    episode, step = np.divmod(np.arange(steps), LENGTH)
    states, actions, rewards = (rng.normal(size=(steps, *k)) for k in ((10,), (2,), ()))
    ends = step == LENGTH - 1
    if form in TABLES:
        columns = {"episode": episode, "step": step, "reward": rewards}
        columns |= {f"state.{i}": column for i, column in enumerate(states.T)}
        columns |= {f"action.{i}": column for i, column in enumerate(actions.T)}
        TABLES[form][0](pd.DataFrame(columns), path)
    elif form == "ogbench":
        with path.open("wb") as file:
            np.savez_compressed(file, observations=states, actions=actions, terminals=ends)
    else:
        with h5py.File(path, "w") as file:
            if form == "d4rl":
                file.update(observations=states, actions=actions, rewards=rewards, timeouts=ends)
                return
            for i in range(steps // LENGTH):
                rows = slice(i * LENGTH, (i + 1) * LENGTH)
                arrays = {"observations": states[rows], "actions": actions[rows]}
                arrays["rewards"] = rewards[rows]
                if form == "d3rlpy":
                    arrays["terminated"] = True
                    file.update({f"{key}_{i}": value for key, value in arrays.items()})
                else:
                    arrays["observations"] = np.vstack([states[rows], states[0]])
                    arrays |= {"terminations": ends[rows], "truncations": ~(step[rows] >= 0)}
                    file.update({f"episode_{i}/{key}": value for key, value in arrays.items()})
            if form == "d3rlpy":
                file.update(columns=list(arrays), num_episodes=steps // LENGTH, version="2.1")


def peer(form: str):
    """A function that reads a path as the format's usual library does."""
    if form in TABLES:

        def with_pandas(path):
            table = TABLES[form][1](path).sort_values(["episode", "step"])
            return [table.filter(like=role).to_numpy() for role in ("state", "action", "reward")]

        return with_pandas
    if form == "minari":
        box = import_module("gymnasium.spaces").Box
        storage = import_module("minari.dataset._storages.hdf5_storage").HDF5Storage

        def with_minari(path):
            with h5py.File(path) as file:
                count = len(file)
            data = storage(path.parent, box(-9, 9, (10,)), box(-9, 9, (2,)))
            return list(data.get_episodes(range(count)))

        return with_minari
    if form == "d3rlpy":
        dataset = import_module("d3rlpy.dataset")
        return lambda path: dataset.load(dataset.Episode, path.open("rb"))
    raise ImportError(form)


def measure(who: str, form: str, path: Path) -> None:
    read = peer(form) if who == "peer" else import_module("causalgcrl.data").read_trajectories
    start = time.process_time()
    read(path)
    seconds = time.process_time() - start
    # Linux counts in KiB, and macOS in bytes.
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(json.dumps([seconds, peak / 2 ** (20 if sys.platform == "darwin" else 10)]))


def child(*arguments: object) -> list[float] | None:
    command = [sys.executable, __file__, "--child", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode and "ImportError" not in done.stderr and "NotFound" not in done.stderr:
        sys.exit(done.stderr)
    return json.loads(done.stdout) if done.stdout else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1_000_000)
    parser.add_argument("--formats", default=",".join(FORMATS))
    parser.add_argument("--child", nargs="+", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        job, form, path = args.child
        return (
            write(form, Path(path), args.steps)
            if job == "write"
            else measure(job, form, Path(path))
        )
    print("| Format | Steps | CPU seconds | Peak MiB | Peer's seconds | Peer's MiB |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    for form in args.formats.split(","):
        steps = min(args.steps, 50_000) if form == "xlsx" else args.steps
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / ("main_data.hdf5" if form == "minari" else f"log.{form}")
            child("write", form, path, "--steps", steps)
            results = [child(who, form, path) for who in ("ours", "peer")]
        cells = [f"{result[0]:.2f} | {result[1]:,.0f}" if result else " | " for result in results]
        print(f"| {form} | {steps:,} | {' | '.join(cells)} |", flush=True)
    return None


if __name__ == "__main__":
    main()
