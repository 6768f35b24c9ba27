"""GIFT's Assumption 4.1, in the buffer that the critic learns from."""

import numpy as np
from _report import FAILS, claim, step, verdict
from _soft_bellman import GAMMA
from sympy import Rational

import causalgcrl as cg
from causalgcrl.gift.relabelling import HindsightQ, audit_structure, relabelling_graph, shortcut

claim(
    "GIFT, Assumption 4.1, in the relabelled buffer",
    """The next state is independent of the goal given the state and the action, so transitions
    may be relabelled with later outcomes of their own episode.""",
)
structure = audit_structure("future", "bellman")
step(structure.collider == "S[3]", f"With U[t] as a transition's noise, {structure.reason}")
for strategy, expected in {"future": "not_recoverable", "random": "recoverable"}.items():
    result = cg.check_recoverability(relabelling_graph(strategy), "P(S[3] | S[2], A[2])")
    step(
        result.verdict == expected,
        f"Among rows with one {strategy} goal, {result.query} is {expected}.",
    )

K, START, SAFE, GAMBLE = 4, 0, 0, 1
mdp = shortcut()
true = Rational(mdp.dynamics[START, GAMBLE, mdp.goal])
seen = true * (1 + K) / (true * (1 + K) + (1 - true))
value, believed = (-(1 - chance) / (1 - GAMMA) for chance in (true, seen))
step(
    value < -1 < believed,
    f"""A safe route has Q = -1. A shortcut succeeds with chance {true} and else ends in a pit, so
    Q = {value}. A success enters the buffer for this goal 1 + {K} times and a fall once, so there
    the shortcut succeeds with chance {seen}, and Q = {believed}.""",
)

safe, success, fall = [0, 1, 2], [0, 2, 2], [0, 3, 3]
log = cg.Trajectories.from_arrays(
    [safe, success, success, success, fall],
    [[SAFE, 0]] + [[GAMBLE, 0]] * 4,
    lengths=[2, 1, 1, 1, 1],
)
for repair, expected, route in (False, believed, GAMBLE), (True, value, SAFE):
    q = HindsightQ(copies=K, repair=repair, targets=[mdp.goal]).fit(log).values(START)[0]
    q = (q - 1) / (1 - float(GAMMA))  # From a reward of 1 for a hit, to GIFT's -1 for a miss.
    step(
        np.allclose(q, [-1, float(expected)]) and q.argmax() == route,
        f"""On a log with just those frequencies, Q-learning {"with" if repair else "without"}
        importance weights finds {q[GAMBLE]:.4g}, and {"goes safely" if repair else "gambles"}.""",
    )

verdict(
    FAILS,
    """The assumption is true of the environment, but not of the buffer, unless the dynamics are
    deterministic or goals come from other episodes. Importance weights restore it.""",
)
