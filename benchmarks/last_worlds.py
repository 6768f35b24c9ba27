"""Twelve more simulated worlds, written without sight of the estimators.

They work like those of `further_worlds`. In each the log determines a policy's true success.
`knobs` are the constants of the rule `best`, found by a random search in the simulator.
"""

import numpy as np
from further_worlds import Simulator, faded, lagged, logistic, mostly, pack, pick, softmax


class BasketOffer(Simulator):
    """One step: a shop shows one of five offers at checkout. Six columns are irrelevant."""

    name, horizon, episodes = "basket_offer", 1, 9000
    columns = ("basket", "visits", "mobile", "distance", *(f"tag{i}" for i in range(6)))
    relabel, target = "return", (20,)
    propensities = True

    def initial(self, n, rng):
        known = pack(
            rng.lognormal(3.5, 0.5, n),
            rng.poisson(3, n),
            rng.random(n) < 0.55,
            rng.exponential(1, n),
        )
        return np.hstack([known, rng.normal(size=(n, 6))])

    def appeal(self, x):
        basket, visits, mobile, distance = x[:, :4].T
        return pack(
            0.5 * visits - 2.2,
            1.4 * np.minimum(distance, 3) - 1.8,
            1.1 - 0.7 * visits,
            2.2 * mobile * (basket < 35) - 1.3,
            0.05 * basket - 2.4,
        )

    def usual(self, x, t):
        return 0.05 + 0.75 * softmax(0.5, 0.4 * x[:, 3], 0.5 * x[:, 4], x[:, 2] - 0.5, 0)

    def advance(self, x, a, t, rng):
        bought = rng.random(len(x)) < logistic(pick(self.appeal(x), a))
        after = x.copy()
        after[:, 1] += 1
        return after, bought * x[:, 0] * np.array([1, 0.92, 0.85, 0.95, 0.9])[a]

    def best(self, s, a, t):
        enough = s[:, -1, :1] * np.array([1, 0.92, 0.85, 0.95, 0.9]) >= 20
        return (self.appeal(s[:, -1]) + 20 * enough).argmax(axis=1)

    def fair(self, s, a, t):
        return np.where(s[:, -1, 1] > 2, 0, 2)

    def poor(self, s, a, t):
        return np.where(s[:, -1, 0] > 35, 3, 4)


class Dialysis(Simulator):
    """Draw off fluid, which refills the blood slowly. Low blood volume can end the treatment."""

    name, horizon, episodes = "dialysis", 8, 1300
    columns = ("excess", "volume", "albumin", "pulse")
    target, tolerance = (0.0,), 0.3
    bounds, spread = (0, 1), 0.13
    knobs = (0.78, 0.02, -0.14)

    def initial(self, n, rng):
        return pack(rng.uniform(1.5, 4, n), 100, rng.normal(3.8, 0.4, n), rng.normal(75, 8, n))

    def usual(self, x, t):
        return 0.2 + 0.1 * x[:, 0] + 0.004 * (x[:, 1] - 100)

    def advance(self, x, a, t, rng):
        n, (excess, volume, albumin, pulse) = len(x), x.T
        refill = 0.06 * albumin * (100 - volume) * (0.6 + 0.25 * np.maximum(excess, 0))
        volume = volume - 11 * a[:, 0] + refill + rng.normal(0, 1, n)
        crash = rng.random(n) < 0.5 * logistic(0.7 * (82 - volume))
        excess = excess - a[:, 0] + rng.normal(0, 0.06, n)
        pulse = 0.7 * pulse + 22 + 0.3 * (100 - volume) + rng.normal(0, 3, n)
        return pack(excess, np.where(crash, 65, volume), albumin, pulse)

    def over(self, x):
        return x[:, 1] <= 65

    def best(self, s, a, t):
        k, left = self.knobs, max(self.horizon - t, 1)
        return (k[0] * (s[:, -1, 0] - k[2]) / left + k[1] * (s[:, -1, 1] - 90)).clip(0.05, 0.7)

    def fair(self, s, a, t):
        return 0.13 + 0.08 * s[:, 0, 0]

    def poor(self, s, a, t):
        return 0.4


class Weaning(Simulator):
    """Rest, train or take out the breathing tube. Failing is costly, and transfers cut logs."""

    name, horizon, episodes = "weaning", 10, 1800
    columns = ("free", "strength", "fatigue", "fever", "bed")
    relabel, target = "future", (1,)
    propensities = True
    knobs = (1.2, 2.44, 0.08)

    def initial(self, n, rng):
        return pack(
            0,
            rng.normal(0.3, 0.5, n),
            rng.gamma(2, 0.3, n),
            rng.random(n) < 0.3,
            rng.integers(1, 17, n),
        )

    def usual(self, x, t):
        return 0.05 + 0.85 * softmax(0.5 * x[:, 2], 0.6 - 0.5 * x[:, 3], x[:, 1] - x[:, 2] - 1.8)

    def advance(self, x, a, t, rng):
        n, (_, strength, fatigue, fever, bed) = len(x), x.T
        copes = rng.random(n) < logistic(2.5 * (strength - 0.7 * fatigue - 0.6 * fever - 1.1))
        failed = (a == 2) & ~copes
        gain = (a == 1) * 0.6 * logistic(3 * (1.3 - fatigue - fever))
        strength = strength + gain - 0.04 - 0.5 * failed + rng.normal(0, 0.12, n)
        fatigue = np.where(a == 0, 0.3, 0.8) * fatigue + (a > 0) * rng.gamma(5, 0.1, n)
        fever = rng.random(n) < 0.06 + 0.55 * fever + 0.3 * failed
        return pack((a == 2) & copes, strength, fatigue, fever, bed)

    def over(self, x):
        return x[:, 0] == 1

    def censor(self, run, rng):
        stays = rng.random(run["rewards"].shape) > 0.02 + 0.08 * run["states"][:, 1:, 3]
        return np.minimum(run["lengths"], 1 + np.cumprod(stays[:, :-1], axis=1).sum(axis=1))

    def best(self, s, a, t):
        k, (_, strength, fatigue, fever, _) = self.knobs, s[:, -1].T
        ready = (strength - 0.7 * fatigue - 0.6 * fever > k[1] - k[2] * t) | (t >= 9)
        return np.where(ready, 2, (fatigue + fever < k[0]) & (t != 8))

    def fair(self, s, a, t):
        return np.where(s[:, -1, 1] > 1.4, 2, t % 2)

    def poor(self, s, a, t):
        return 2 if t % 4 == 3 else 1


class MathsTutor(Simulator):
    """Exercises come in three levels. Skill is unlogged, and grows most on those that stretch."""

    name, horizon, episodes = "maths_tutor", 12, 1400
    columns = ("correct", "minutes", "pretest")
    relabel, target = "return", (17,)
    propensities = True
    knobs = (0.34, 0.08, 0.36, 3.71)

    def initial(self, n, rng):
        skill = rng.normal(0, 0.7, n)
        return pack(0, 3, skill + rng.normal(0, 0.5, n), skill)

    def usual(self, x, t):
        lean = 0.5 * x[:, 0] + 0.05 * t - 0.6
        return softmax(-lean, 0.1, lean)

    def advance(self, x, a, t, rng):
        n, edge = len(x), x[:, 3] - 1.2 * (a - 0.8)
        correct = rng.random(n) < 0.05 + 0.9 * logistic(2.5 * edge)
        minutes = 3 * np.exp(-0.3 * edge + rng.normal(0, 0.3, n))
        skill = x[:, 3] + 0.22 * np.exp(-((edge - 0.2) ** 2))
        return pack(correct, minutes, x[:, 2], skill), correct * (1.0 + a)

    def best(self, s, a, t):
        k = self.knobs
        signs = 1.2 * (a[..., 0] - 0.8) - np.log(np.maximum(s[:, 1:, 1], 0.1) / 3) / 0.3
        signs = signs + k[0] * np.arange(t, 0, -1) + k[1] * (s[:, 1:, 0] - 0.6)
        skill = (signs.sum(axis=1) + 4 * (0.7 * s[:, 0, 2] + k[0] * t)) / (t + 4)
        return 1 * (skill > k[2]) + (skill > k[3])

    def fair(self, s, a, t):
        return min(t // 4, 2)

    def poor(self, s, a, t):
        return 2 - s[:, -1, 0].round().clip(0, 1) * 2


class Autoscaler(Simulator):
    """Seventy periods of traffic, with rare surges. A new server takes two periods to start."""

    name, horizon, episodes = "autoscaler", 70, 280
    columns = ("backlog", "servers", "traffic")
    relabel, target = "return", (110,)
    knobs = (0.33, 0.27, 0.61)

    def initial(self, n, rng):
        return pack(0, rng.integers(4, 7, n), rng.normal(4, 0.5, n), 0)

    def usual(self, x, t):
        short = (0.35 * (x[:, 2] + 0.5 + 0.2 * x[:, 0] - x[:, 1])).clip(-1.2, 1.2)
        return softmax(-short, 0.7, short)

    def advance(self, x, a, t, rng):
        n, (backlog, servers, traffic, starting) = len(x), x.T
        servers = (servers + starting - (a == 0)).clip(1, 10)
        surge = (rng.random(n) < 0.02) * rng.uniform(2, 4, n)
        traffic = np.maximum(0.85 * traffic + 0.6 + rng.normal(0, 0.35, n) + surge, 0.2)
        served = np.minimum(backlog + traffic, servers)
        backlog = 0.7 * (backlog + traffic - served)
        reward = served - 0.5 * servers - 0.25 * backlog - 0.3 * (a == 2)
        return pack(backlog, servers, traffic, a == 2), reward

    def best(self, s, a, t):
        k, (backlog, servers, traffic) = self.knobs, s[:, -1].T
        short = 0.7 * traffic + 1 + k[0] + k[1] * backlog - servers - (lagged(a, 1) == 2)
        return 1 + 1 * (short > k[2]) - (short < -k[2])

    def fair(self, s, a, t):
        short = s[:, -1, 2] + 1 - s[:, -1, 1]
        return 1 + 1 * (short > 0.6) - (short < -0.6)

    def poor(self, s, a, t):
        return 1


class ChargerDocking(Simulator):
    """A deterministic wheeled robot must reach its charger head on. Its wheels pull to one side."""

    name, horizon, episodes = "charger_docking", 18, 800
    columns = ("along", "across", "heading", "pull")
    relabel, target, tolerance = "future", (0.0, 0.0, 0.0), 0.08
    bounds, spread, levers = (-1, 1), 0.25, 2
    knobs = (1.2, 2.0, 1.5, 0.9)

    def initial(self, n, rng):
        return pack(*rng.uniform([-3.5, -1.2, -0.8, -0.35], [-1.5, 1.2, 0.8, 0.35], (n, 4)).T)

    def steer(self, x, speed, aim, turn, trim):
        wheel = turn * (-np.arctan(aim * x[:, 1]) - x[:, 2]) - trim * x[:, 3]
        return pack((-speed * x[:, 0]).clip(-0.7, 0.7), wheel.clip(-0.9, 0.9))

    def usual(self, x, t):
        return self.steer(x, 0.7, 1.2, 1.0, 0.2)

    def advance(self, x, a, t, rng):
        along, across, heading, pull = x.T
        heading = heading + 0.4 * (a[:, 1] + pull)
        roll = 0.35 * a[:, 0]
        return pack(along + roll * np.cos(heading), across + roll * np.sin(heading), heading, pull)

    def over(self, x):
        return self.arrived(x) | (x[:, 0] > 0.25)

    def best(self, s, a, t):
        return self.steer(s[:, -1], *self.knobs)

    def fair(self, s, a, t):
        return self.steer(s[:, -1], 0.9, 1.4, 1.3, 0.3)

    def poor(self, s, a, t):
        return self.steer(s[:, -1], 0.7, 0.8, 0.8, 0)


class SeatFares(Simulator):
    """Sell twelve seats at four fares. Late buyers pay more, and a rival sometimes undercuts."""

    name, horizon, episodes = "seat_fares", 15, 1100
    columns = ("seats", "rival_sale")
    relabel, target = "return", (32,)
    propensities = True
    knobs = (1.06, 0.1, 0.41, 0.37)

    def initial(self, n, rng):
        return pack(12, rng.random(n) < 0.3)

    def usual(self, x, t):
        wish = 1.5 - 0.1 * (x[:, 0] - 12 + 0.8 * t)
        return 0.08 + 0.68 * softmax(*(-0.3 * (fare - wish) ** 2 for fare in range(4)))

    def advance(self, x, a, t, rng):
        (seats, sale), fare = x.T, np.array([1.5, 2.4, 3.4, 4.6])[a]
        wanted = rng.poisson(2.1 * logistic(1.6 * (1.7 + 0.19 * t - 0.9 * sale - fare)))
        sold = np.minimum(wanted, seats)
        return pack(seats - sold, rng.random(len(x)) < 0.15 + 0.5 * sale), sold * fare

    def over(self, x):
        return x[:, 0] == 0

    def best(self, s, a, t):
        k, (seats, sale) = self.knobs, s[:, -1].T
        wish = k[0] + k[1] * t - k[2] * (seats / max(15 - t, 1) - 0.8) - k[3] * sale
        return np.rint(wish).clip(0, 3)

    def fair(self, s, a, t):
        return 2

    def poor(self, s, a, t):
        return 1 + 2 * (t % 3 == 0)


class BodyClock(Simulator):
    """Morning light moves bedtime earlier over some days. Late sleepers tend to stop reporting."""

    name, horizon, episodes = "body_clock", 12, 1500
    columns = ("lateness", "owl", "screen_time")
    target, tolerance = (0.0,), 0.45
    bounds, spread = (0, 2), 0.35
    knobs = (1.37, 1.47, 0.63, 0.5)

    def initial(self, n, rng):
        phase = rng.normal(2.5, 0.7, n)
        return pack(
            phase + rng.normal(0, 0.2, n), rng.uniform(0, 1, n), rng.gamma(4, 0.5, n), phase, 0
        )

    def usual(self, x, t):
        return 0.5 + 0.2 * x[:, 0]

    def advance(self, x, a, t, rng):
        n, (_, owl, _, phase, light) = len(x), x.T
        party = (rng.random(n) < 0.03) * rng.uniform(1, 2, n)
        drift = 0.15 + 0.35 * owl + 0.25 * (t % 7 in (4, 5))
        phase = 0.95 * phase + drift - 0.35 * light + party + rng.normal(0, 0.1, n)
        light = 0.5 * light + 1.5 * np.tanh(a[:, 0] / 1.5)
        return pack(phase + rng.normal(0, 0.2, n), owl, rng.gamma(4, 0.5, n), phase, light)

    def censor(self, run, rng):
        stays = rng.random(run["rewards"].shape) > 0.12 * logistic(run["states"][:, 1:, 0] - 2)
        return 1 + np.cumprod(stays[:, :-1], axis=1).sum(axis=1)

    def best(self, s, a, t):
        k, (late, owl, _) = self.knobs, s[:, -1].T
        return (k[0] * late + k[1] * owl + k[2] - k[3] * faded(a[..., 0], 0.5)).clip(0.1, 1.5)

    def fair(self, s, a, t):
        return 0.5 + 0.35 * s[:, -1, 0]

    def poor(self, s, a, t):
        return 0.65


class Irrigation(Simulator):
    """Water a crop for sixteen weeks. Flowering is the thirsty time; rare storms waterlog it."""

    name, horizon, episodes = "irrigation", 16, 800
    columns = ("moisture", "forecast", "sandy", "wind", "slope")
    relabel, target = "return", (12,)
    bounds, spread = (0, 2), 0.3
    knobs = (0.51, 0.67, 0.63, 0.35)

    def initial(self, n, rng):
        return pack(
            rng.uniform(1, 2.5, n),
            rng.random(n),
            rng.random(n) < 0.4,
            rng.weibull(2, n),
            rng.random(n),
        )

    def usual(self, x, t):
        return 0.6 + 0.25 * (2 - x[:, 0])

    def advance(self, x, a, t, rng):
        n, (moisture, forecast, sandy, _, slope) = len(x), x.T
        bloom = np.exp(-((t - 9) ** 2) / 10)
        rain = (rng.random(n) < forecast**2) * rng.gamma(4, 0.18, n) + 3 * (rng.random(n) < 0.02)
        moisture = np.maximum(
            (0.8 - 0.15 * sandy) * moisture + a[:, 0] + rain - 0.3 - 0.6 * bloom, 0
        )
        growth = (0.7 + 1.3 * bloom) * np.exp(-((moisture - 2) ** 2) / 1.2)
        after = pack(moisture, rng.random(n), sandy, rng.weibull(2, n), slope)
        return after, growth - 0.2 * a[:, 0]

    def best(self, s, a, t):
        k, (moisture, forecast, sandy) = self.knobs, s[:, -1, :3].T
        need = 0.65 + k[0] * np.exp(-((t - 9) ** 2) / 10) + k[1] * (2 - moisture)
        return (need - k[2] * forecast**2 + k[3] * sandy).clip(0, 1.5)

    def fair(self, s, a, t):
        return 0.65 + 0.4 * (2 - s[:, -1, 0])

    def poor(self, s, a, t):
        return 0.65


class PegInsertion(Simulator):
    """Nudge or press a peg. Only a noisy force shows the misalignment, and pressing can jam."""

    name, horizon, episodes = "peg_insertion", 16, 1000
    columns = ("depth", "force", "damage")
    relabel, target = "future", (4,)
    propensities = True
    knobs = (0.5, 0.37, 0.09)

    def initial(self, n, rng):
        offset = rng.normal(0, 1.2, n)
        return pack(0, offset + rng.normal(0, 0.5, n), 0, offset)

    def usual(self, x, t):
        return mostly(np.where(abs(x[:, 1]) < 0.8, 1, 2 * (x[:, 1] < 0)), 3, 0.45)

    def advance(self, x, a, t, rng):
        n, (depth, _, damage, offset) = len(x), x.T
        slides = (a == 1) & (rng.random(n) < 0.9 * np.exp(-(offset**2) / 0.5))
        damage = damage + ((a == 1) & ~slides & (rng.random(n) < 0.7))
        offset = offset + 0.45 * (a - 1) + rng.normal(0, 1, n) * (0.08 + 0.35 * slides)
        return pack(depth + slides, offset + rng.normal(0, 0.5, n), damage, offset)

    def over(self, x):
        return (x[:, 0] == 4) | (x[:, 2] == 4)

    def best(self, s, a, t):
        k, guess = self.knobs, 0.85 * s[:, 0, 1]
        for i in range(t):
            gain = k[0] + k[2] * (s[:, i + 1, 0] > s[:, i, 0])
            guess = (1 - gain) * (guess + 0.45 * (a[:, i, 0] - 1)) + gain * s[:, i + 1, 1]
        return np.where(abs(guess) < k[1], 1, 2 * (guess < 0))

    def fair(self, s, a, t):
        return np.where(abs(s[:, -1, 1]) < 1, 1, 2 * (s[:, -1, 1] < 0))

    def poor(self, s, a, t):
        return 1 if t % 4 else 2 * (s[:, -1, 1] < 0)


class PaintLine(Simulator):
    """A deterministic booth clears orders in three shades. Going lighter needs a longer flush."""

    name, horizon, episodes = "paint_line", 14, 1000
    columns = ("white", "red", "black", "loaded", "flush")
    target = (0, 0, 0)

    def initial(self, n, rng):
        return pack(*rng.integers(1, 5, (3, n)), rng.integers(0, 3, n), 0)

    def plan(self, x):
        loaded = np.rint(x[:, 3]).clip(0, 2).astype(int)
        order = (np.arange(3) - loaded[:, None]) % 3
        return np.where(x[:, :3] > 0.5, order, 3 + order).argmin(axis=1)

    def usual(self, x, t):
        return mostly(self.plan(x), 3, 0.72)

    def advance(self, x, a, t, rng):
        paints = (a == x[:, 3]) & (x[:, 4] == 0)
        orders = np.maximum(x[:, :3] - paints[:, None] * np.eye(3)[a], 0)
        return pack(*orders.T, a, a < x[:, 3])

    def over(self, x):
        return self.arrived(x)

    def best(self, s, a, t):
        return self.plan(s[:, -1])

    def fair(self, s, a, t):
        return 0 if t in (3, 6) else self.plan(s[:, -1])

    def poor(self, s, a, t):
        return s[:, -1, :3].argmax(axis=1) if t < 7 else self.plan(s[:, -1])


class KneeRehab(Simulator):
    """Four exercise loads. Swelling shows two weeks late, and a young graft can tear."""

    name, horizon, episodes = "knee_rehab", 10, 1600
    columns = ("function", "swelling", "torn", "age", "app_opens")
    target, tolerance = (100.0,), 19.0
    propensities = True
    knobs = (0.24, 0.33, 1.06, 1.43)

    def initial(self, n, rng):
        return pack(
            rng.normal(35, 7, n),
            rng.gamma(3, 0.3, n),
            0,
            rng.integers(18, 60, n),
            rng.poisson(4, n),
            0,
        )

    def usual(self, x, t):
        wish = 1.3 + 0.06 * t - 0.3 * x[:, 1]
        return 0.06 + 0.76 * softmax(*(-0.4 * (load - wish) ** 2 for load in range(4)))

    def advance(self, x, a, t, rng):
        n, (function, swelling, _, age, _, strain) = len(x), x.T
        torn = rng.random(n) < 0.012 * a**2 * np.exp(-0.45 * t)
        share = np.array([0, 0.1, 0.17, 0.22])[a] * np.exp(-0.3 * swelling - 0.008 * (age - 35))
        function = function + share * (110 - function) + rng.normal(0, 2, n)
        swelling = 0.55 * swelling + 0.16 * strain**2 * rng.gamma(8, 1 / 8, n)
        return pack(
            np.where(torn, 10, function.clip(0, 100)), swelling, torn, age, rng.poisson(4, n), a
        )

    def over(self, x):
        return x[:, 2] == 1

    def best(self, s, a, t):
        k = self.knobs
        return np.rint(k[0] + k[1] * t - k[2] * (s[:, -1, 1] - 1) + k[3] * (t >= 8)).clip(0, 3)

    def fair(self, s, a, t):
        return 3 if t % 2 else 1

    def poor(self, s, a, t):
        return 3 if t < 3 else 1


WORLDS = {kind.name: kind() for kind in Simulator.__subclasses__() if kind.__module__ == __name__}
