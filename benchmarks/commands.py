"""Time every command and the main public functions, on a small input and on a large one.

python benchmarks/commands.py [WORD ...]

Each case runs in a new process, on one thread. A command's time includes start-up; a function's
does not. Memory is the process's peak. It prints the tables of docs/results/speed.md.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

EXAMPLES = Path(__file__).parents[1] / "examples"
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "LOKY_MAX_CPU_COUNT"], "1")
STEPS, PATIENTS, ROWS = ("steps", 100, 10_000), ("patients", 500, 10_000), ("rows", 1000, 1_000_000)
ONCE = ("", 0)
COHORT = """
horizon: 12
edges:
  - state.age -> state.pressure[t]
  - state.pressure[t] -> action[t], state.pressure[t+1], seen[t+1]
  - action[t] -> state.pressure[t+1]
  - seen[t] -> seen[t+1]
missing:
  state.pressure[t], action[t]: seen[t]
"""
GOAL = "--goal state.pressure --target 125 --tolerance 5"
EFFECT = "E[state.pressure[T] | do(action[11]=high)] - E[state.pressure[T] | do(action[11]=rest)]"

# The title, what runs, and what n counts with its two values.
COMMANDS = [
    ("--help", "--help", ONCE),
    ("example", "example figure3a", ONCE),
    ("check-recoverability", "check-recoverability figure1b_selected.yaml --horizon {n}", STEPS),
    ("check-recoverability --plot", "check-recoverability figure1b_selected.yaml --horizon {n} --plot g.png", STEPS),
    ("check-recoverability --counterexample", "check-recoverability figure1b_selected.yaml --horizon {n} --counterexample m", ("steps", 3, 100)),
    ("check-sem", "check-sem sign_flip.yaml --horizon {n}", ("steps", 3, 70)),
    ("estimate", f"estimate cohort.yaml --data {{n}}.csv --query '{EFFECT}'", PATIENTS),
    ("simulate", "simulate ig1 --episodes {n} --out ig1.csv", ("episodes", 1000, 100_000)),
    ("audit --report", f"audit {{n}}.csv {GOAL} --report r.html", PATIENTS),
    ("train", f"train {{n}}.csv {GOAL} --out {{n}}.safetensors", PATIENTS),
    ("evaluate", f"evaluate {{n}}.csv {GOAL} --always high", PATIENTS),
    ("recommend", "recommend {n}.safetensors {n}.csv --out next.csv", PATIENTS),
    ("relabel", f"relabel {{n}}.csv {GOAL} --out rows.parquet", PATIENTS),
    ("reproduce returns", "reproduce returns --learner glm --env ig1 --sigma 0.1 --iterations {n} --out r{n}", ("iterations", 1, 5)),
    ("reproduce gift", "reproduce gift --env tumor --kappa 4 --methods behavior,oracle --seeds 1 --patients {n} --out g{n}", ("patients", 200, 2000)),
]  # fmt: skip

GRAPH = "g = cg.read_graph('figure1b_selected.yaml', horizon=n)"
TABLE = "import numpy as np, pandas as pd; t = pd.DataFrame(np.random.default_rng(0).integers(2, size=(n, 3)), columns=[*'XYZ'])"
ADJUSTED = "r = cg.check_recoverability(cg.build_graph(['Z -> X, Y', 'X -> Y']), 'P(Y | do(X))')"
HIDDEN = "from causalgcrl.estimation import bound_cells; g = cg.build_graph(['Z -> X, Y', 'X -> Y', 'X <-> Y'])"
LOG = "log = cg.read_trajectories(f'{n}.csv', goal='state.pressure'); goal = dict(target=125, tolerance=5)"
TUMOURS = "from causalgcrl.envs import Tumor, rollout"
BUFFER = f"{TUMOURS}; from causalgcrl.gift import ReplayBuffer, audit_relabeling; log = rollout(Tumor(), n).log()"

# The title, the setup, what is timed, and the sizes. Other pages of results time the rest.
FUNCTIONS = [
    ("read_graph", "cg.read_graph", GRAPH, STEPS),
    ("d_separated", GRAPH, "cg.d_separated(g, 'A[1]', 'G', ['S[1]'])", STEPS),
    ("Result.estimate", f"{TABLE}; {ADJUSTED}", "r.estimate(t)", ROWS),
    ("bound_cells", f"{TABLE}; {HIDDEN}", "bound_cells(g, 'P(Y | do(X))', t, gamma=2)", ROWS),
    ("read_table", "cg.read_table", "cg.read_table(f'{n}.csv')", PATIENTS),
    ("relabel, future", f"{LOG}; cg.relabel", "cg.relabel(log, 'future', copies=4)", PATIENTS),
    ("Cloning.fit", f"{LOG}; from causalgcrl.policies import Cloning", "Cloning(**goal).fit(log)", PATIENTS),
    ("load_policy", "cg.load_policy", "cg.load_policy(f'{n}.safetensors')", PATIENTS),
    ("rollout", TUMOURS, "rollout(Tumor(), n)", PATIENTS),
    ("audit_relabeling", BUFFER, "audit_relabeling(ReplayBuffer(log))", ("patients", 200, 2000)),
]  # fmt: skip


def write_clinic(n):
    """Up to 12 visits a patient, with three labelled actions, a site, a gappy test and dropout."""
    import numpy as np
    import pandas as pd

    rng, visits = np.random.default_rng(0), []
    age, site = rng.uniform(30, 80, n), rng.choice([*"ABCDE"], n)
    pressure, present = 130 + 0.4 * age + rng.normal(0, 10, n), np.ones(n, dtype=bool)
    for step in range(12):
        dose = np.digitize(pressure + rng.logistic(0, 15, n), [135, 165])
        test = np.where(rng.random(n) < 0.3, np.nan, pressure / 40 + rng.normal(size=n))
        states = {"age": age, "site": site, "pressure": pressure, "test": test}
        visit = pd.DataFrame(states).add_prefix("state.").assign(episode=range(n), step=step)
        visits.append(visit.assign(action=np.array(["rest", "low", "high"])[dose])[present])
        present &= rng.random(n) > pressure / 5000
        pressure = 30 + 0.75 * pressure + 0.15 * age - 4 * dose + rng.normal(0, 5, n)
    pd.concat(visits).round(2).to_csv(f"{n}.csv", index=False)


class Cost(NamedTuple):
    seconds: float
    mib: float

    def __str__(self):
        return f"{self.seconds:.3g} s, {self.mib:,.0f} MiB"


def measure(*arguments, own_clock=False):
    """The CPU time and peak memory of one Python process."""
    with tempfile.TemporaryFile("w+") as output:
        command = [sys.executable, *map(str, arguments)]
        process = subprocess.Popen(command, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        output.seek(0)
        printed = output.read()
    if status:
        sys.exit(f"{command} failed: {printed[-600:]}")
    seconds = float(printed.split()[-1]) if own_clock else usage.ru_utime + usage.ru_stime
    return Cost(seconds, usage.ru_maxrss / 1024)


def command(line, n):
    return measure("-m", "causalgcrl", *shlex.split(line.format(n=n)))


def function(setup, call, n):
    start = f"from time import process_time as clock; import causalgcrl as cg; n = {n}"
    code = f"{start}; {setup}; began = clock(); {call}; print(clock() - began)"
    return measure("-c", code, own_clock=True)


def row(title, sizes, run):
    if not sys.argv[1:] or any(word in title for word in sys.argv[1:]):
        unit, *counts = sizes
        size = " and ".join(f"{n:,}" for n in counts if n)
        small, large, *_ = [*map(run, counts), ""]
        print(f"| `{title}` | {size} {unit} | {small} | {large} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(EXAMPLES, folder, dirs_exist_ok=True)
        os.chdir(folder)
        os.environ.update(ONE_THREAD, XDG_CONFIG_HOME=folder)
        Path("cohort.yaml").write_text(COHORT)
        # A child's peak memory starts from its parent's, so this process imports nothing large.
        for n in PATIENTS[1:]:
            measure("-c", f"import runpy; runpy.run_path({__file__!r})['write_clinic']({n})")
        print("| What | Sizes | Small | Large |\n| --- | --- | --- | --- |")
        for title, line, sizes in COMMANDS:
            row(title, sizes, partial(command, line))
        for title, setup, call, sizes in FUNCTIONS:
            row(title, sizes, partial(function, setup, call))
