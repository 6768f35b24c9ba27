"""Fourteen simulated worlds, written without sight of the estimators.

    world = WORLDS["walking_prompts"]
    log = world.log(seed=0)
    causalgcrl.evaluate(world.policies["best"], log, **world.options(log))
    world.true_success(world.policies["best"])

A world's state is an array with one row an episode. Its leading columns, named by `columns`,
are logged and any others are not. `truth` holds only the audit answers that are beyond doubt.
`knobs` are the constants of the rule `best`, found by a random search in the simulator.
"""

import zlib

import numpy as np
import pandas as pd


def logistic(z):
    return 0.5 + 0.5 * np.tanh(z / 2)


def softmax(*scores):
    """Chances in proportion to exp(score), one score an action."""
    weights = np.exp(np.column_stack(np.broadcast_arrays(*scores)))
    return weights / weights.sum(axis=1, keepdims=True)


def mostly(favourite, count, keenness):
    """Chances that follow `favourite` with probability `keenness`, and are otherwise even."""
    return keenness * (np.arange(count) == favourite[:, None]) + (1 - keenness) / count


def pick(table, column):
    return table[np.arange(len(table)), column]


def pack(*columns):
    return np.column_stack(np.broadcast_arrays(*columns)).astype(float)


def whole(values, top):
    """The nearest whole numbers from 0 to `top`, for use as indices."""
    return np.clip(np.rint(values), 0, top).astype(int)


def lagged(actions, lag):
    """The first action column `lag` steps ago; zero before the episode began."""
    return actions[:, -lag, 0] if actions.shape[1] >= lag else np.zeros(len(actions))


def faded(values, keep):
    """Sum (episodes, steps) over steps: the latest in full, each earlier one times `keep`."""
    return values[:, ::-1] @ keep ** np.arange(values.shape[1])


class Script:
    """Turns `decide(states, actions, step)` into a policy. It sees only what is logged."""

    def __init__(self, decide, bounds):
        self.decide, self.bounds = decide, bounds

    def act(self, history, goal=None, remaining=None):
        states = np.asarray(history.states, dtype=float)
        actions = np.asarray(history.actions, dtype=float)
        choice = np.asarray(self.decide(states, actions, states.shape[1] - 1), dtype=float)
        if choice.ndim < 2:
            choice = np.broadcast_to(choice, len(states)).reshape(-1, 1)
        return choice.astype(int) if self.bounds is None else np.clip(choice, *self.bounds)


class Simulator:
    """What the worlds share. Each supplies `initial`, `usual`, `advance` and three rules.

    `usual` is the behaviour policy: a chance for each action or, where there are `bounds`, the
    centre of a normal draw with standard deviation `spread`, which is then clipped.
    `advance` returns the next state, or a pair of that and the reward. Without a reward, a step
    earns 1 if it arrives at the target.
    """

    name: str
    horizon: int
    episodes: int
    columns: tuple[str, ...]
    target: tuple[float, ...]
    relabel = "final"
    tolerance = None
    bounds = None
    spread = None
    levers = 1
    propensities = False
    identified = True
    breaks = ""
    present = ()
    absent = ()

    @property
    def truth(self):
        return dict.fromkeys(self.present, "found") | dict.fromkeys(self.absent, "clear")

    @property
    def policies(self):
        rules = {"best": self.best, "fair": self.fair, "poor": self.poor}
        return {label: Script(rule, self.bounds) for label, rule in rules.items()}

    def options(self, log):
        """The keywords that define success."""
        keywords = {"relabel": self.relabel, "target": list(self.target)}
        if self.relabel != "return":
            keywords["goal"] = ["state." + name for name in self.columns[: len(self.target)]]
        if self.tolerance is not None:
            keywords["tolerance"] = self.tolerance
        return keywords

    def over(self, x):
        """Which states are terminal."""
        return np.full(len(x), False)

    def censor(self, run, rng):
        """The number of steps of each episode that are logged."""
        return run["lengths"]

    def arrived(self, states):
        """Whether the root mean square distance from the target is within the tolerance."""
        squares = np.square(states[..., : len(self.target)] - np.array(self.target))
        return squares.mean(axis=-1) <= (self.tolerance or 1e-9) ** 2

    def won(self, run):
        if self.relabel == "return":
            return run["rewards"].sum(axis=1) > self.target[0] - 1e-9
        if self.relabel == "future":
            return self.arrived(run["states"][:, 1:]).any(axis=1)
        return self.arrived(run["states"][:, -1])

    def _draw(self, x, t, rng):
        usual = self.usual(x, t)
        if self.bounds is not None:
            drawn = rng.normal(usual.reshape(len(x), self.levers), self.spread)
            return np.clip(drawn, *self.bounds), np.nan
        drawn = np.argmax(usual / rng.exponential(size=usual.shape), axis=1)
        return drawn[:, None], pick(usual, drawn)

    def _ask(self, policy, run, t):
        from causalgcrl import History

        goal = list(self.target)
        if self.relabel == "return":
            goal = self.target[0] - run["rewards"][:, :t].sum(axis=1)[:, None]
        history = History(run["states"][:, : t + 1], run["actions"][:, :t])
        choice = np.asarray(policy.act(history, goal=goal, remaining=self.horizon - t))
        return choice if self.bounds is None else np.clip(choice, *self.bounds)

    def run(self, n, rng, policy=None):
        """Play n episodes. One that has ended keeps its last state and earns nothing more."""
        x, shown = self.initial(n, rng), len(self.columns)
        run = {
            "states": np.zeros((n, self.horizon + 1, shown)),
            "actions": np.zeros((n, self.horizon, self.levers)),
            "rewards": np.zeros((n, self.horizon)),
            "chances": np.full((n, self.horizon), np.nan),
            "lengths": np.zeros(n, dtype=int),
            "ended": np.full(n, False),
        }
        run["states"][:, 0] = x[:, :shown]
        for t in range(self.horizon):
            if policy is None:
                action, run["chances"][:, t] = self._draw(x, t, rng)
            else:
                action = self._ask(policy, run, t)
            run["actions"][:, t] = action
            if self.bounds is None:
                action = action[:, 0].astype(int)
            result = self.advance(x, action, t, rng)
            after, reward = result if isinstance(result, tuple) else (result, self.arrived(result))
            going = ~run["ended"]
            x[going] = after[going]
            run["states"][:, t + 1] = x[:, :shown]
            run["rewards"][going, t] = reward[going]
            run["lengths"][going] = t + 1
            run["ended"] |= self.over(x)
        return run

    def true_success(self, policy=None, n=4000, seed=987_654_321):
        """The success rate in n new episodes, none cut short. No policy means the behaviour."""
        return float(np.mean(self.won(self.run(n, np.random.default_rng(seed), policy))))

    def log(self, seed, episodes=None):
        """One row a step, and a closing row for each episode that holds only its last state."""
        rng = np.random.default_rng((zlib.crc32(self.name.encode()), seed))
        run = self.run(episodes or self.episodes, rng)
        kept = np.asarray(self.censor(run, rng), dtype=int)
        rows = np.where(kept > 0, kept + 1, 0)
        who = np.repeat(np.arange(len(kept)), rows)
        when = np.arange(len(who)) - (np.cumsum(rows) - rows)[who]
        to_go = kept[who] - when

        def per_step(values):
            return np.where(to_go > 0, values[who, when % self.horizon], np.nan)

        table = {"episode": who, "step": when}
        for i, name in enumerate(self.columns):
            table["state." + name] = run["states"][who, when, i]
        for i in range(self.levers):
            label = "action" if self.bounds is None else f"action.{i}"
            table[label] = per_step(run["actions"][..., i])
        table["reward"] = per_step(run["rewards"])
        if self.propensities:
            table["propensity"] = per_step(run["chances"])
        finished = (run["ended"] & (kept == run["lengths"]))[who]
        table["terminal"] = (to_go == 1) & finished
        table["timeout"] = (to_go == 1) & ~finished
        return pd.DataFrame(table)


class WalkingPrompts(Simulator):
    """A phone sends nothing, a tip or a challenge. Messages wear off with use, which is unlogged.

    Challenges work on free days and annoy on busy ones. Step counts are skewed, with rare hikes.
    """

    name, horizon, episodes = "walking_prompts", 14, 900
    columns = ("steps", "busy", "rain")
    relabel, target = "return", (92,)
    propensities = True
    present, absent = ("hindsight",), ("integrity", "selection", "overlap")
    knobs = (2.48, 0.34, 1.77)

    def initial(self, n, rng):
        return pack(rng.gamma(9, 0.55, n), rng.random(n) < 0.5, rng.random(n) < 0.3, 0)

    def usual(self, x, t):
        return softmax(0, 0.4 - 0.08 * x[:, 0].clip(0, 12), 0.4 * x[:, 1] - 0.3)

    def advance(self, x, a, t, rng):
        n, (steps, busy, rain, tired) = len(x), x.T
        lift = pick(pack(0, 1.3, np.where(busy > 0, -1.2, 4.5 - 2 * rain)), a)
        lift = np.where(lift > 0, lift * np.exp(-0.5 * tired), lift)
        expected = 4.3 + 0.25 * np.minimum(steps, 12) - 0.6 * rain + lift
        hike = (rng.random(n) < 0.02) * 5 * (1 + rng.pareto(2.5, n))
        steps = expected * rng.lognormal(-0.03, 0.25, n) + hike
        rain = rng.random(n) < 0.15 + 0.45 * rain
        return pack(steps, rng.random(n) < 0.5, rain, 0.6 * tired + (a > 0)), steps

    def best(self, s, a, t):
        k, tired = self.knobs, faded(1.0 * (a[..., 0] > 0), 0.6)
        closing = k[2] * (t >= self.horizon - 2)
        free = s[:, -1, 1] < 0.5
        return np.where(
            free, 2 * (tired < k[0] + 1 - s[:, -1, 2] + closing), tired < k[1] + closing
        )

    def fair(self, s, a, t):
        return 1

    def poor(self, s, a, t):
        return 2 * (s[:, -1, 1] > 0.5)


class Chemotherapy(Simulator):
    """Six cycles at one of four doses. The tumour grows resistant, and toxicity can kill."""

    name, horizon, episodes = "chemotherapy", 6, 1800
    columns = ("tumour", "toxicity", "kidney_disease", "age")
    target, tolerance = (0.0,), 1.0
    propensities = True
    present = ("hindsight", "time_dependence")
    absent = ("integrity", "selection", "overlap")
    knobs = (2.69, 0.65, 0.03, 0.62)

    def initial(self, n, rng):
        age = np.rint(rng.normal(62, 9, n))
        return pack(rng.lognormal(1.1, 0.3, n), rng.gamma(2, 0.2, n), rng.random(n) < 0.3, age)

    def usual(self, x, t):
        wish = (1.5 + 0.15 * x[:, 0] - 0.5 * x[:, 1]).clip(0, 3)
        return 0.06 + 0.76 * softmax(*(-0.4 * (dose - wish) ** 2 for dose in range(4)))

    def advance(self, x, a, t, rng):
        n, (tumour, toxicity, kidneys, age) = len(x), x.T
        kill = np.array([0, 0.4, 0.68, 0.88])[a] * (1.25 - 0.17 * t)
        harm = np.array([0, 0.35, 0.8, 1.4])[a] * (1 + 0.6 * kidneys + 0.01 * (age - 62))
        toxicity = 0.55 * toxicity + harm * rng.gamma(12, 1 / 12, n)
        shrunk = tumour * np.exp(0.24 - kill + 0.14 * rng.normal(size=n))
        # Whoever dies has no new scan, and is on record as not in remission.
        return pack(np.where(toxicity > 3, np.maximum(tumour, 1.5), shrunk), toxicity, kidneys, age)

    def over(self, x):
        return x[:, 1] > 3

    def best(self, s, a, t):
        k, (tumour, toxicity, kidneys, age) = self.knobs, s[:, -1].T
        frailty = 1 + 0.6 * kidneys + 0.01 * (age - 62)
        room = (k[0] + k[2] * t - 0.55 * toxicity) / frailty
        dose = np.digitize(room, [0.45, 1.0, 1.75])
        return np.minimum(dose, np.where(tumour < k[1], 1, np.where(tumour < k[1] + k[3], 2, 3)))

    def fair(self, s, a, t):
        return 1 + (t % 2 == 0)

    def poor(self, s, a, t):
        return 3 if t >= 3 else 1


class Antidepressants(Simulator):
    """Each patient responds to one of three drugs, and only trying them shows which.

    A drug does little in its first period. The randomised trial leans towards staying on it.
    """

    name, horizon, episodes = "antidepressants", 8, 2000
    columns = ("severity", "drug", "anxious")
    target = (0,)
    propensities = True
    present, absent = ("hindsight",), ("integrity", "selection", "overlap")

    def initial(self, n, rng):
        anxious = rng.random(n) < 0.4
        suits = np.argmax(self.prior(anxious) / rng.exponential(size=(n, 3)), axis=1)
        return pack(rng.integers(2, 5, n), 3, anxious, suits)

    def prior(self, anxious):
        return np.where(anxious[:, None], [0.15, 0.3, 0.55], [0.5, 0.3, 0.2])

    def usual(self, x, t):
        return softmax(*(1.2 * (x[:, 1] == drug) for drug in range(3)))

    def odds(self, right, continued):
        """The chances that severity falls and that it rises."""
        return np.where(right, 0.4 + 0.4 * continued, 0.1), np.where(right, 0.04, 0.25)

    def advance(self, x, a, t, rng):
        falls, rises = self.odds(a == x[:, 3], a == x[:, 1])
        luck = rng.random(len(x))
        severity = x[:, 0] - (luck < falls) + (luck > 1 - rises)
        return pack(severity.clip(0, 4), a, x[:, 2], x[:, 3])

    def best(self, s, a, t):
        """Take the drug that is likeliest to suit, with a slight preference for staying."""
        belief = np.log(self.prior(s[:, -1, 2] > 0.5))
        for i in range(t):
            before, after = whole(s[:, i, :1], 4), whole(s[:, i + 1, :1], 4)
            falls, rises = self.odds(a[:, i] == np.arange(3), a[:, i] == np.rint(s[:, i, 1:2]))
            same = 1 - falls * (before > 0) - rises * (before < 4)
            belief += np.log(np.where(after < before, falls, np.where(after > before, rises, same)))
        return np.argmax(belief + 0.6 * (np.rint(s[:, -1, 1:2]) == np.arange(3)), axis=1)

    def fair(self, s, a, t):
        return 2 * (s[:, -1, 2] > 0.5)

    def poor(self, s, a, t):
        return (t // 2) % 3


class PumpUpkeep(Simulator):
    """Eighty shifts of a pump: run it, service it or replace it. Wear 5 means it has broken."""

    name, horizon, episodes = "pump_upkeep", 80, 280
    columns = ("wear", "heavy_load")
    relabel, target = "return", (68,)
    present, absent = ("hindsight",), ("integrity", "confounding", "overlap")
    habits = np.array(
        [
            [0.88, 0.07, 0.05],
            [0.75, 0.18, 0.07],
            [0.68, 0.22, 0.10],
            [0.60, 0.22, 0.18],
            [0.50, 0.20, 0.30],
            [0.20, 0.20, 0.60],
        ]
    )
    knobs = (1.5, 0.0, 3.5, 76.0)

    def initial(self, n, rng):
        return pack(rng.integers(0, 3, n), rng.random(n) < 0.4)

    def usual(self, x, t):
        return self.habits[whole(x[:, 0], 5)]

    def advance(self, x, a, t, rng):
        n, (wear, heavy) = len(x), x.T
        output = (1 + 0.5 * heavy) * np.array([1, 1, 0.9, 0.7, 0.5, -1])[whole(wear, 5)]
        worn = wear + (rng.random(n) < 0.12 + 0.2 * heavy + 0.04 * wear)
        worn = np.where(rng.random(n) < 0.008 * (1 + wear), 5, np.minimum(worn, 5))
        serviced = np.where((wear < 5) & (rng.random(n) < 0.8), np.maximum(wear - 2, 0), wear)
        heavy = np.where(rng.random(n) < 0.2, 1 - heavy, heavy)
        replacing = -2.5 - 2 * (wear == 5)
        return pack(pick(pack(worn, serviced, 0), a), heavy), pick(pack(output, -0.3, replacing), a)

    def best(self, s, a, t):
        k, (wear, heavy) = self.knobs, s[:, -1].T
        return np.where(wear > k[2] + 1, 2, (wear > k[0] + k[1] * heavy) & (t < k[3]))

    def fair(self, s, a, t):
        return np.where(s[:, -1, 0] > 3.5, 2, t % 9 == 8)

    def poor(self, s, a, t):
        return 2 * (s[:, -1, 0] > 4.5)


class FreightQuote(Simulator):
    """One decision: the mark-up on a shipment. It must be accepted, and clear 2 after overruns."""

    name, horizon, episodes = "freight_quote", 1, 6000
    columns = ("booked", "size", "urgency", "rivals", "regular", "weekday")
    relabel, target = "return", (2,)
    bounds, spread = (0, 1), 0.16
    absent = ("integrity", "overlap")
    knobs = (1.6, 0.11, 0.13, 0.01)

    def initial(self, n, rng):
        size, urgency = rng.lognormal(2, 0.4, n), rng.beta(2, 2, n)
        return pack(0, size, urgency, rng.poisson(2, n), rng.random(n) < 0.4, rng.integers(0, 5, n))

    def usual(self, x, t):
        return 0.35 + 0.2 * x[:, 2] - 0.05 * x[:, 4]

    def advance(self, x, a, t, rng):
        n, (_, size, urgency, rivals, regular, _) = len(x), x.T
        limit = 0.42 + 0.4 * urgency - 0.05 * rivals + 0.1 * regular
        booked = rng.random(n) < logistic(11 * (limit - a[:, 0]))
        overrun = 0.35 * rng.pareto(2.2, n)
        return np.column_stack([booked, x[:, 1:]]), booked * (size * a[:, 0] - overrun)

    def best(self, s, a, t):
        k, (_, size, urgency, rivals, *_) = self.knobs, s[:, -1].T
        return (k[0] / np.maximum(size, 1) + k[1] + k[2] * urgency - k[3] * rivals).clip(0.15, 0.75)

    def fair(self, s, a, t):
        return 0.3 + 0.2 * s[:, -1, 2]

    def poor(self, s, a, t):
        return 0.65


class NewsFeed(Simulator):
    """One of six sections leads each visit. Readers tire of repeats, and the annoyed leave.

    The 36 profile columns, some counts and some flags, have no bearing on anything.
    """

    name, horizon, episodes = "news_feed", 8, 2200
    columns = ("annoyance", "last_section", "taste_a", "taste_b", *(f"p{i}" for i in range(36)))
    relabel, target = "return", (4,)
    propensities = True
    present, absent = ("hindsight",), ("integrity", "selection", "confounding", "overlap")
    angles = np.arange(6) * np.pi / 3

    def initial(self, n, rng):
        counts, flags = rng.poisson(3, (n, 12)), rng.random((n, 12)) < 0.2
        rest = rng.lognormal(0, 0.8, (n, 12))
        return np.hstack([pack(np.zeros(n), 6), rng.normal(size=(n, 2)), counts, flags, rest])

    def interest(self, x):
        liking = np.outer(x[:, 2], np.cos(self.angles)) + np.outer(x[:, 3], np.sin(self.angles))
        return 1.1 * liking - 0.7 - 1.3 * (np.rint(x[:, 1:2]) == np.arange(6))

    def usual(self, x, t):
        scores = 0.7 * np.outer(x[:, 2], np.cos(self.angles)) + np.outer(x[:, 16], np.eye(6)[4])
        return 0.06 + 0.64 * softmax(*scores.T)

    def advance(self, x, a, t, rng):
        read = rng.random(len(x)) < logistic(pick(self.interest(x), a))
        after = x.copy()
        after[:, 0] = np.where(read, 0.4 * x[:, 0], x[:, 0] + rng.gamma(4, 0.25, len(x)))
        after[:, 1] = a
        after[:, 2:4] += 0.12 * read[:, None] * pack(np.cos(self.angles[a]), np.sin(self.angles[a]))
        return after, 1.0 * read

    def over(self, x):
        return x[:, 0] > 4.5

    def best(self, s, a, t):
        return self.interest(s[:, -1]).argmax(axis=1)

    def fair(self, s, a, t):
        return np.rint(np.arctan2(s[:, 0, 3], s[:, 0, 2]) * 3 / np.pi) % 6

    def poor(self, s, a, t):
        return 2 * (t % 3)


class GantryCrane(Simulator):
    """A deterministic crane must bring a swinging load to rest over a mark. Cables differ."""

    name, horizon, episodes = "gantry_crane", 24, 600
    columns = ("load", "load_speed", "trolley", "trolley_speed", "cable")
    target, tolerance = (3.0, 0.0), 0.22
    bounds, spread = (-1.5, 1.5), 0.4
    absent = ("integrity", "hindsight", "confounding")
    knobs = (0.28, 0.98, 0.59, 0.0)

    def initial(self, n, rng):
        trolley = rng.uniform(-0.5, 1, n)
        return pack(trolley + rng.uniform(-0.3, 0.3, n), 0, trolley, 0, rng.uniform(3, 7, n))

    def drive(self, x, pull, brake, sway=0.0, swish=0.0):
        load, load_speed, trolley, speed, _ = x.T
        push = pull * (3 - trolley) - brake * speed
        return push + sway * (load - trolley) + swish * (load_speed - speed)

    def usual(self, x, t):
        return self.drive(x, 0.22, 0.7, 0.15)

    def advance(self, x, a, t, rng):
        load, load_speed, trolley, speed, cable = x.T
        for _ in range(4):
            speed = speed + 0.1 * a[:, 0]
            trolley = trolley + 0.1 * speed
            restoring = 9.81 * np.sin((trolley - load) / cable)
            load_speed = load_speed + 0.1 * (restoring - 0.05 * load_speed)
            load = load + 0.1 * load_speed
        return pack(load, load_speed, trolley, speed, cable)

    def best(self, s, a, t):
        return self.drive(s[:, -1], *self.knobs)

    def fair(self, s, a, t):
        return self.drive(s[:, -1], 0.3, 0.6, 0.1)

    def poor(self, s, a, t):
        return self.drive(s[:, -1], 0.15, 0.3)


class OrderPicker(Simulator):
    """A robot fetches a parcel from one of three shelves and brings it to the dock. No noise.

    `stage` is 0 before the pick, 1 while carrying and 2 on delivery. Aisle 1 is one-way.
    """

    name, horizon, episodes = "order_picker", 26, 700
    columns = ("stage", "aisle", "bay", "shelf")
    relabel, target = "future", (2,)
    propensities = True
    absent = ("integrity", "selection", "hindsight", "confounding")

    def __init__(self):
        cells = np.indices((3, 3, 6, 3)).reshape(4, -1).T.astype(float)
        leads = np.column_stack(
            [self.cell(self.step(cells, np.full(len(cells), a))) for a in range(5)]
        )
        distance = np.full(len(cells), 99)
        for _ in range(30):
            distance = np.where(cells[:, 0] == 2, 0, 1 + distance[leads].min(axis=1))
        self.route = distance[leads].argmin(axis=1)

    def cell(self, x):
        return np.ravel_multi_index(tuple(whole(x, [2, 2, 5, 2]).T), (3, 3, 6, 3))

    def step(self, x, a):
        stage, aisle, bay, shelf = x.T
        crossing = (bay == 0) | (bay == 5)
        at_shelf = (aisle == shelf) & (bay == 4 - shelf % 2)
        at_dock = (aisle == 0) & (bay == 0)
        handled = (a == 4) & np.where(stage == 0, at_shelf, (stage == 1) & at_dock)
        along = 1 * (a == 0) - ((a == 1) & (aisle != 1))
        across = crossing * (1 * (a == 2) - (a == 3))
        return pack(stage + handled, (aisle + across).clip(0, 2), (bay + along).clip(0, 5), shelf)

    def initial(self, n, rng):
        return pack(0, rng.integers(0, 3, n), rng.integers(0, 6, n), rng.integers(0, 3, n))

    def usual(self, x, t):
        return mostly(self.route[self.cell(x)], 5, 0.45)

    def advance(self, x, a, t, rng):
        return self.step(x, a)

    def over(self, x):
        return x[:, 0] == 2

    def best(self, s, a, t):
        return self.route[self.cell(s[:, -1])]

    def fair(self, s, a, t):
        return 4 if t % 2 else self.best(s, a, t)

    def poor(self, s, a, t):
        return self.best(s, a, t) if t % 3 else 0


class Anticoagulant(Simulator):
    """A dose acts over the next three visits. Sensitivity is unlogged, and readings are noisy."""

    name, horizon, episodes = "anticoagulant", 12, 1200
    columns = ("inr", "weight", "variant")
    target, tolerance = (2.5,), 0.4
    bounds, spread = (0, 12), 1.3
    present, absent = ("hindsight",), ("integrity", "overlap")
    knobs = (1.47, 0.81, 0.09)

    def initial(self, n, rng):
        weight, variant = rng.normal(78, 12, n).clip(45, 120), rng.random(n) < 0.3
        sensitivity = 1.5 / self.guess(weight, variant) * rng.lognormal(0, 0.25, n)
        return pack(rng.normal(1, 0.12, n), weight, variant, sensitivity, 0, 0)

    def guess(self, weight, variant):
        """The steady dose that suits a typical patient of this kind."""
        return (5.5 - 1.7 * variant) * np.maximum(weight, 40) / 78

    def usual(self, x, t):
        return 4.8 + 0.02 * (x[:, 1] - 78) - 0.6 * x[:, 2] + 0.4 * (2.5 - x[:, 0].clip(0, 5))

    def advance(self, x, a, t, rng):
        n, (_, weight, variant, sensitivity, last, earlier) = len(x), x.T
        exposure = 0.15 * a[:, 0] + 0.5 * last + 0.35 * earlier
        antibiotics = 1 + 0.7 * (rng.random(n) < 0.03)
        inr = 1 + antibiotics * sensitivity * exposure + 0.15 * rng.normal(size=n)
        return pack(inr, weight, variant, sensitivity, a[:, 0], last)

    def best(self, s, a, t):
        """Fit the patient's sensitivity to the readings so far, shrunk towards the typical."""
        k, typical = self.knobs, self.guess(s[:, -1, 1], s[:, -1, 2])
        doses = np.pad(a[..., 0], ((0, 0), (2, 0)))
        exposure = 0.15 * doses[:, 2:] + 0.5 * doses[:, 1:-1] + 0.35 * doses[:, :-2]
        seen = (exposure * (s[:, 1:, 0] - 1)).sum(axis=1) + 10 * abs(k[1]) * 1.5 / typical
        sensitivity = seen / (np.square(exposure).sum(axis=1) + 10 * abs(k[1]) + 1e-6)
        return (k[0] / np.maximum(sensitivity, 0.1) + k[2]).clip(1.5, 8)

    def fair(self, s, a, t):
        return self.guess(s[:, -1, 1], s[:, -1, 2])

    def poor(self, s, a, t):
        return 6.2


class QuitCoach(Simulator):
    """Smokers get a text, a call or a patch each week, and must end at one a day or fewer.

    Heavy smokers and those just called tend to stop answering. That is flagged `timeout`, and
    depends only on what is logged.
    """

    name, horizon, episodes = "quit_coach", 9, 2400
    columns = ("cigarettes", "craving", "stressed")
    target, tolerance = (0,), 1.5
    propensities = True
    present = ("hindsight", "attrition")
    absent = ("integrity", "overlap")
    knobs = (0.75, 0.33, 2.5)

    def initial(self, n, rng):
        return pack(4 + rng.poisson(8, n), rng.gamma(4, 0.25, n), rng.random(n) < 0.35)

    def usual(self, x, t):
        return softmax(0, 0.03 * x[:, 0].clip(0, 20) - 0.3, 0.3 * x[:, 1].clip(0, 3) - 0.4)

    def advance(self, x, a, t, rng):
        n, (smoked, craving, stressed) = len(x), x.T
        resolve = pick(pack(0.25 - 0.2 * stressed, 0.2 + 0.3 * stressed, 0.1), a)
        cut = rng.binomial(smoked.astype(int), resolve * 1.7 * logistic(2 * (1.5 - craving)))
        slips = rng.random(n) < 0.6 * logistic(3 * (craving - 1.7) + stressed)
        craving = (0.8 - 0.55 * (a == 2)) * craving + 0.08 * cut + rng.gamma(3, 0.1, n)
        stressed = rng.random(n) < 0.2 + 0.45 * stressed
        return pack(smoked - cut + slips * (1 + rng.poisson(2, n)), craving, stressed)

    def censor(self, run, rng):
        smoked, called = run["states"][:, 1:, 0], run["actions"][..., 0] == 1
        stays = rng.random(smoked.shape) > 0.3 * logistic(0.35 * (smoked - 10) + 1.2 * called)
        return 1 + np.cumprod(stays[:, :-1], axis=1).sum(axis=1)

    def best(self, s, a, t):
        k, (smoked, craving, stressed) = self.knobs, s[:, -1].T
        patch = (craving > k[0] + k[1] * stressed) & (t < self.horizon - 1)
        patch |= smoked < k[2] - 1
        return np.where(patch, 2, stressed > 0.5)

    def fair(self, s, a, t):
        return 1 + t % 2

    def poor(self, s, a, t):
        return 0


class HomeBattery(Simulator):
    """Sell, hold or buy a unit each hour. Prices follow an unlogged clock, with rare spikes."""

    name, horizon, episodes = "home_battery", 24, 800
    columns = ("charge", "price")
    relabel, target = "return", (10,)
    propensities = True
    present, absent = ("hindsight",), ("integrity", "selection", "overlap")
    knobs = (0.19, 0.65, 0.75)

    def tariff(self, t):
        return 3 + 2 * np.exp(-((t - 8) ** 2) / 5) + 3.5 * np.exp(-((t - 19) ** 2) / 7)

    def initial(self, n, rng):
        drift = 0.15 * rng.normal(size=n)
        return pack(rng.integers(0, 3, n), self.tariff(0) * np.exp(drift), drift)

    def usual(self, x, t):
        dear = (0.35 * (x[:, 1] - 4)).clip(-0.8, 0.8)
        return softmax(dear, 0.2, -dear)

    def advance(self, x, a, t, rng):
        n, (charge, price, drift) = len(x), x.T
        flow = (charge + a - 1).clip(0, 4) - charge
        drift = 0.7 * drift + 0.11 * rng.normal(size=n)
        spike = (rng.random(n) < 0.025) * 4 * (1 + rng.pareto(2, n))
        after = pack(charge + flow, self.tariff(t + 1) * np.exp(drift) + spike, drift)
        return after, -price * flow * np.where(flow < 0, 0.9, 1)

    def best(self, s, a, t):
        k, (charge, price) = self.knobs, s[:, -1].T
        ahead = np.sort(self.tariff(np.arange(t + 1, min(t + 10, self.horizon))))[::-1]
        worth = np.r_[k[2] * ahead + k[0], np.zeros(5)]
        held = whole(charge, 4)
        sell = 0.9 * price > worth[np.maximum(held - 1, 0)] + k[1] - 0.5
        return np.where(price < worth[held] - 0.3, 2, np.where(sell, 0, 1))

    def fair(self, s, a, t):
        return np.digitize(-s[:, -1, 1], [-3.6, -3.1])

    def poor(self, s, a, t):
        return 2 * (t % 6 < 3)


class Fermenter(Simulator):
    """Feed and cooling for 60 hours. Too much sugar or heat stalls growth; a few batches spoil."""

    name, horizon, episodes = "fermenter", 60, 400
    columns = ("titre", "cells", "sugar", "temperature")
    relabel, target, tolerance = "future", (10.0,), 0.5
    bounds, spread, levers = (0, 1), 0.2, 2
    absent = ("integrity", "confounding")
    knobs = (0.12, 0.44, 1.01, 0.1, 0.24)

    def initial(self, n, rng):
        return pack(0, rng.uniform(0.6, 1.2, n), rng.uniform(0.5, 1.5, n), rng.normal(30, 1, n))

    def operate(self, x, feed, feed_gain, sugar, cool, cool_gain):
        feeding = feed * x[:, 1] + feed_gain * (sugar - x[:, 2])
        return pack(feeding, cool * x[:, 1] + cool_gain * (x[:, 3] - 30)).clip(0.05, 0.9)

    def usual(self, x, t):
        return self.operate(x, 0.1, 0.12, 2.2, 0.07, 0.06)

    def advance(self, x, a, t, rng):
        n, (titre, cells, sugar, heat) = len(x), x.T
        vigour = 3 * sugar / (1 + sugar + sugar**2) * np.exp(-((heat - 30) ** 2) / 12)
        grown = cells * np.exp(0.08 * vigour * (1 - cells / 5) + 0.025 * rng.normal(size=n))
        sugar = np.maximum(sugar + 0.8 * a[:, 0] - 0.1 * vigour * cells, 0) * rng.lognormal(
            0, 0.05, n
        )
        heat = heat + 0.2 * vigour * cells - 2 * a[:, 1] + 0.1 * (30 - heat) + rng.normal(0, 0.2, n)
        spoilt = rng.random(n) < 0.002
        return pack(titre + 0.056 * vigour * cells, grown * ~spoilt, sugar, heat)

    def over(self, x):
        return (x[:, 1] == 0) | self.arrived(x)

    def best(self, s, a, t):
        return self.operate(s[:, -1], *self.knobs)

    def fair(self, s, a, t):
        return self.operate(s[:, -1], 0.1, 0.2, 1.7, 0.08, 0.1)

    def poor(self, s, a, t):
        return self.operate(s[:, -1], 0.1, 0.15, 2.3, 0.06, 0.05)


class RenewalDiscount(Simulator):
    """Agents hear how cross a customer is and discount to match. No column records it."""

    name, horizon, episodes = "renewal_discount", 5, 2000
    columns = ("usage", "seats")
    relabel, target = "return", (24,)
    bounds, spread = (0, 0.5), 0.05
    identified, breaks = False, "an unlogged cause of both action and outcome"
    absent = ("integrity",)
    knobs = (0.24, 0.06, -0.01)

    def initial(self, n, rng):
        return pack(rng.normal(5, 0.8, n), 1 + rng.poisson(4, n), rng.normal(size=n))

    def usual(self, x, t):
        return 0.13 + 0.09 * x[:, 2] + 0.005 * (x[:, 1] - 5)

    def advance(self, x, a, t, rng):
        n, (usage, seats, cross) = len(x), x.T
        goodwill = 2.6 * np.tanh(5 * a[:, 0])
        usage = np.maximum(0.6 * usage + 0.9 + goodwill - 1.3 * cross + rng.normal(0, 0.3, n), 0)
        return pack(usage, seats, rng.normal(size=n)), usage * (1 - a[:, 0])

    def best(self, s, a, t):
        k = self.knobs
        return k[0] - k[1] * (t == self.horizon - 1) + k[2] * (s[:, -1, 0] - 6)

    def fair(self, s, a, t):
        return 0.14

    def poor(self, s, a, t):
        return 0.03


class FluidProtocol(Simulator):
    """Nurses give fluid exactly when pressure is under 60, so the log never shows the alternative.

    Above 60 a bolus helps up to 70 and overloads after that, neither of which is ever seen.
    """

    name, horizon, episodes = "fluid_protocol", 7, 1200
    columns = ("pressure", "pulse")
    target, tolerance = (73.0,), 7.0
    identified, breaks = False, "actions that the log never tries"
    present, absent = ("overlap",), ("integrity",)
    knobs = (71.63,)

    def initial(self, n, rng):
        return pack(rng.normal(58, 7, n), rng.normal(100, 12, n))

    def usual(self, x, t):
        return mostly(1 * (x[:, 0] < 60), 2, 1.0)

    def advance(self, x, a, t, rng):
        n, (pressure, pulse) = len(x), x.T
        bolus = a * (8 - 22 * logistic(pressure - 72))
        pressure = pressure + 0.15 * (58 - pressure) + bolus + rng.normal(0, 3, n)
        return pack(pressure, 0.7 * pulse + 30 + 0.3 * (62 - pressure) + rng.normal(0, 5, n))

    def best(self, s, a, t):
        return s[:, -1, 0] < self.knobs[0]

    def fair(self, s, a, t):
        return s[:, -1, 0] < 64

    def poor(self, s, a, t):
        return t < 4


WORLDS = {kind.name: kind() for kind in Simulator.__subclasses__()}
