"""Fourteen more simulated worlds, used in developing the estimators.

In each, the behaviour policy and any dropout depend only on what is logged.
"""

import numpy as np
from further_worlds import Simulator, lagged, logistic, mostly, pack, pick, softmax, whole


def until_first(leaves, lengths):
    """The steps logged when an episode stops reporting after the first step marked in `leaves`."""
    return np.minimum(lengths, np.where(leaves.any(axis=1), leaves.argmax(axis=1) + 1, lengths))


class ClinicReminder(Simulator):
    """One decision: no reminder, a text, a call or a taxi voucher. Four columns are irrelevant."""

    name, horizon, episodes = "clinic_reminder", 1, 8000
    columns = ("attended", "age", "km", "missed", "wait", "site", "weekday", "floor", "warmth")
    target = (1,)
    propensities = True

    def initial(self, n, rng):
        patient = rng.integers(18, 90, n), rng.lognormal(1.9, 0.8, n), rng.poisson(0.9, n)
        rest = rng.integers(0, 6, n), rng.integers(0, 5, n), rng.integers(0, 3, n)
        return pack(0, *patient, rng.gamma(2, 12, n).round(), *rest, rng.normal(14, 7, n))

    def usual(self, x, t):
        return softmax(0.5, 0.6, 0.45 * x[:, 3].clip(0, 3) - 0.5, 0.04 * x[:, 2].clip(0, 30) - 0.7)

    def advance(self, x, a, t, rng):
        age, km, missed, wait = x[:, 1:5].T
        far = logistic((km - 11) / 3)
        text, call = 1.4 * logistic((48 - age) / 7), 0.2 + 1.3 * logistic((age - 55) / 8)
        odds = 0.8 + 0.008 * (age - 50) - 1.4 * far - 0.45 * missed - 0.012 * wait
        after = x.copy()
        after[:, 0] = rng.random(len(x)) < logistic(odds + pick(pack(0, text, call, 2.2 * far), a))
        return after

    def best(self, s, a, t):
        return np.where(s[:, -1, 2] > 12, 3, np.where(s[:, -1, 1] < 50, 1, 2))

    def fair(self, s, a, t):
        return 1 + (s[:, -1, 3] > 1)

    def poor(self, s, a, t):
        return 1 * (s[:, -1, 1] > 70)


class BackPainTrial(Simulator):
    """Three randomised stages of advice, exercise, talking therapy or pills. Some stop attending.

    Exercise helps less while fear of movement is high. Therapy lowers the fear.
    """

    name, horizon, episodes = "back_pain_trial", 3, 2400
    columns = ("disability", "fear", "years", "manual", "pills", "age", "height")
    relabel, target = "return", (5,)
    propensities = True

    def initial(self, n, rng):
        scores = rng.integers(10, 22, n), rng.beta(3, 3, n) * 10, rng.exponential(4, n)
        return pack(*scores, rng.random(n) < 0.4, 0, rng.integers(25, 70, n), rng.normal(171, 9, n))

    def usual(self, x, t):
        return softmax(1.0 * (t > 0) * (x[:, 0] < 10), 0.3, 0.1, 0)

    def advance(self, x, a, t, rng):
        n, (disability, fear, years, manual, pills) = len(x), x[:, :5].T
        exercise = 0.24 * logistic(5.5 - fear) - 0.03 * manual
        share = pick(pack(0.02, exercise, 0.015 * fear, 0.13 * 0.4**pills), a) + 0.04
        after = x.copy()
        expected = disability * (1 - share / (1 + 0.04 * years))
        after[:, 0] = whole(rng.normal(expected, 1.6), 24)
        after[:, 1] = np.clip(fear * np.where(a == 2, 0.55, 1) + rng.normal(0, 0.6, n), 0, 10)
        after[:, 4] += a == 3
        return after, disability - after[:, 0]

    def censor(self, run, rng):
        chance = 0.03 + 0.1 * (run["states"][:, 1:, 0] > 15) + 0.04 * (run["actions"][..., 0] == 0)
        return until_first(rng.random(chance.shape) < chance, run["lengths"])

    def best(self, s, a, t):
        return np.where(s[:, -1, 1] < 4.8 + 0.3 * t, 1, 2 if t < 2 else 3)

    def fair(self, s, a, t):
        return (3, 1, 1)[t]

    def poor(self, s, a, t):
        return 3 * (s[:, -1, 0] > 16)


class BloodPressure(Simulator):
    """Lower, keep or raise a dose at eight visits. Readings are noisy, and response is unlogged.

    The last reading must be within 10 of 128. Those on high doses drop out more often.
    """

    name, horizon, episodes = "blood_pressure", 8, 1500
    columns = ("systolic", "dose", "age", "diabetic", "pulse")
    target, tolerance = (128,), 10

    def initial(self, n, rng):
        age, diabetic = rng.integers(40, 85, n), rng.random(n) < 0.25
        untreated = rng.normal(156 + 0.3 * (age - 60) + 4 * diabetic, 9)
        shown = rng.normal(untreated, 7).round(), 0, age, diabetic, rng.normal(73, 9, n).round()
        return pack(*shown, untreated, rng.lognormal(np.log(11), 0.3, n), 0)

    def usual(self, x, t):
        excess = np.clip((x[:, 0] - 145) / 18, -1.5, 1.5)
        return softmax(-1 - 0.6 * excess, 0.5, 0.6 * excess - 0.1)

    def advance(self, x, a, t, rng):
        after, (untreated, response, effect) = x.copy(), x[:, 5:].T
        after[:, 1] = dose = np.clip(x[:, 1] + a - 1, 0, 5)
        after[:, 5] = untreated + rng.normal(0, 1.5, len(x))
        after[:, 7] = 0.3 * effect + 0.7 * response * dose**0.85
        after[:, 0] = rng.normal(after[:, 5] - after[:, 7], 7).round()
        after[:, 4] = rng.normal(0.6 * x[:, 4] + 29, 7).round()
        return after

    def censor(self, run, rng):
        chance = 0.015 + 0.012 * run["states"][:, 1:, 1]
        return until_first(rng.random(chance.shape) < chance, run["lengths"])

    def best(self, s, a, t):
        level = 0.7 * s[:, -1, 0] + 0.3 * s[:, -2:, 0].mean(axis=1)
        return 1 + (level > 137) - (level < 117)

    def fair(self, s, a, t):
        return 1 + (s[:, -1, 0] > 148)

    def poor(self, s, a, t):
        return 1 + ((s[:, -1, 0] > 160) & (s[:, -1, 1] < 2))


class LateInvoices(Simulator):
    """Wait, email, phone or offer instalments. Pressing costs goodwill, and can end in a dispute.

    `status` is 0 while open, 1 once paid and 2 in dispute. Every column is a small whole number.
    """

    name, horizon, episodes = "late_invoices", 10, 2000
    columns = ("status", "size", "goodwill", "promised", "short_of_cash")
    relabel, target = "future", (1,)

    def initial(self, n, rng):
        return pack(0, rng.integers(0, 3, n), rng.integers(1, 5, n), 0, rng.random(n) < 0.4)

    def usual(self, x, t):
        return softmax(0.3, 0.5, 0.3 * x[:, 1] - 0.3 + 0.05 * t, 0.6 * x[:, 4] - 0.7)

    def over(self, x):
        return x[:, 0] > 0

    def advance(self, x, a, t, rng):
        n, (_, size, goodwill, promised, short) = len(x), x.T
        pays = logistic(-3.5 + 2.3 * promised - 0.3 * size - 0.7 * short + 0.15 * goodwill)
        paid = rng.random(n) < pays * np.where(a == 1, 1.2, 1)
        row = rng.random(n) < 0.01 + (a == 2) * 0.2 * 0.4**goodwill + 0.04 * (goodwill == 0)
        agrees = pick(pack(0, 0.08, (0.2 + 0.08 * goodwill) * (1 - 0.7 * short), 0.45 * short), a)
        irked = rng.random(n) < pick(pack(0, 0.15, 0.4, 0.05), a) * (1 + promised)
        goodwill = np.clip(goodwill - irked + (a == 0) * (rng.random(n) < 0.25), 0, 4)
        promised = rng.random(n) < np.where(promised > 0, 0.85 - 0.4 * irked, agrees)
        short = np.where(rng.random(n) < 0.06, 1 - short, short)
        return pack(np.where(paid, 1, 2 * row), size, goodwill, promised, short)

    def best(self, s, a, t):
        _, _, goodwill, promised, short = s[:, -1].T
        return np.where(promised > 0, 0, np.where(short > 0, 3, 2 * (goodwill > 1)))

    def fair(self, s, a, t):
        return 2 if t % 3 == 2 else 1

    def poor(self, s, a, t):
        return 2 * (t >= 7)


class StuckRover(Simulator):
    """A deterministic rover rocks out of a hollow, in reverse, neutral or forward. Loads differ."""

    name, horizon, episodes = "stuck_rover", 45, 450
    columns = ("position", "speed", "load")
    relabel, target, tolerance = "future", (1.3,), 0.3

    def initial(self, n, rng):
        return pack(rng.uniform(-0.4, 0.4, n), 0, rng.uniform(0.8, 2.2, n))

    def usual(self, x, t):
        return mostly(2 * (x[:, 1] >= 0), 3, 0.7)

    def over(self, x):
        return x[:, 0] >= 1

    def advance(self, x, a, t, rng):
        position, speed, load = x.T
        speed = 0.95 * speed + 0.034 * (a - 1) / load - 0.11 * np.sin(1.2 * position)
        return pack(np.clip(position + speed, -1.5, 1.5), speed, load)

    def best(self, s, a, t):
        return 2 * (s[:, -1, 1] >= 0)

    def fair(self, s, a, t):
        return np.where(np.abs(s[:, -1, 0]) > 0.75, 1, 2 * (s[:, -1, 1] >= 0))

    def poor(self, s, a, t):
        return np.where(s[:, -1, 1] >= 0, 2, 1 * (s[:, -1, 0] > 0))


class DroneLanding(Simulator):
    """Two thrusts bring a drone down on a pad in a logged wind. Any touchdown ends the flight.

    `landed` is 1 after a gentle touchdown on the pad, and -1 after any other.
    """

    name, horizon, episodes = "drone_landing", 30, 800
    columns = ("landed", "offset", "height", "drift", "climb", "wind", "satellites")
    target = (1,)
    bounds, spread, levers = (-1, 1), 0.35, 2

    def initial(self, n, rng):
        place = rng.normal(0, 1.5, n), rng.uniform(3, 6, n), rng.normal(0, 0.3, n), 0
        return pack(0, *place, rng.normal(0, 1, n), rng.integers(7, 15, n))

    def steer(self, x, grip, lean, touch):
        _, offset, height, drift, climb, wind = x[:, :6].T
        side = -grip * offset - 1.5 * np.sqrt(grip) * drift - lean * wind
        return pack(side, -1.1 * (climb + touch + 0.17 * height))

    def usual(self, x, t):
        return self.steer(x, 0.3, 0.1, 0.35)

    def over(self, x):
        return x[:, 0] != 0

    def advance(self, x, a, t, rng):
        n, (_, offset, height, drift, climb, wind, satellites) = len(x), x.T
        drift = 0.97 * drift + 0.4 * a[:, 0] + 0.1 * wind + rng.normal(0, 0.05, n)
        climb = 0.97 * climb + 0.4 * a[:, 1] + 0.06 * rng.standard_t(5, n)
        offset, height = offset + 0.4 * drift, np.maximum(height + 0.4 * climb, 0)
        gentle = (np.abs(offset) < 0.5) & (climb > -0.55) & (np.abs(drift) < 0.4)
        wind = 0.92 * wind + rng.normal(0, 0.39, n)
        return pack(
            (height == 0) * (2 * gentle - 1), offset, height, drift, climb, wind, satellites
        )

    def best(self, s, a, t):
        return self.steer(s[:, -1], 0.34, 0.14, 0.33)

    def fair(self, s, a, t):
        return self.steer(s[:, -1], 0.28, 0.06, 0.38)

    def poor(self, s, a, t):
        return self.steer(s[:, -1], 0.2, 0.02, 0.5)


class BusHolding(Simulator):
    """Hold a bus or hurry it at 24 stops. A late bus meets more riders and falls further behind."""

    name, horizon, episodes = "bus_holding", 24, 600
    columns = ("gap", "riders", "peak", "stop", "fleet_number")
    relabel, target = "return", (-42,)
    bounds, spread = (-1, 2), 0.5

    def initial(self, n, rng):
        peak = rng.random(n) < 0.4
        return pack(rng.normal(0, 1.5, n), rng.poisson(12, n), peak, 0, rng.integers(100, 160, n))

    def usual(self, x, t):
        return np.clip(0.15 - 0.2 * x[:, 0], -0.7, 1.5)

    def advance(self, x, a, t, rng):
        n, (gap, riders, peak, stop, number), hold = len(x), x.T, a[:, 0]
        mean = 3 + 2 * peak
        boarding = rng.poisson(mean * (1 + gap / 10))
        jam = (rng.random(n) < 0.03 + 0.03 * peak) * rng.exponential(2, n)
        gap = gap + hold + 0.15 * (boarding - mean) + rng.normal(-0.15, 0.55, n) + jam
        gap = np.clip(gap, -8, 12)
        cost = (
            0.3 + np.abs(gap) + 0.04 * riders * np.maximum(hold, 0) + 0.3 * np.minimum(hold, 0) ** 2
        )
        return pack(
            gap, rng.binomial(riders.astype(int), 0.75) + boarding, peak, stop + 1, number
        ), -cost

    def best(self, s, a, t):
        return -0.42 * s[:, -1, 0]

    def fair(self, s, a, t):
        return 0.15 - 0.24 * s[:, -1, 0]

    def poor(self, s, a, t):
        return np.clip(0.25 - 0.12 * s[:, -1, 0], -0.5, 1)


class Anaesthesia(Simulator):
    """An infusion must keep a noisy depth index near 50. The drug reaches the brain slowly.

    Drug levels and the patient's sensitivity are unlogged. A step earns 1 between 40 and 60.
    """

    name, horizon, episodes = "anaesthesia", 40, 400
    columns = ("depth", "stimulus", "age", "weight")
    relabel, target = "return", (30,)
    bounds, spread = (0, 3), 0.35

    def initial(self, n, rng):
        age, weight = rng.integers(20, 85, n), rng.normal(78, 13, n).round()
        need = rng.lognormal(-0.007 * (age - 50), 0.22)
        level = rng.normal(0.9, 0.12, n)
        depth = rng.normal(100 / (1 + (level / need) ** 2), 4)
        return pack(depth, 0, age, weight, need, level, level)

    def usual(self, x, t):
        return 0.95 + 0.018 * (x[:, 0] - 50)

    def advance(self, x, a, t, rng):
        n, (_, stimulus, age, weight, need, blood, brain) = len(x), x.T
        brain = brain + 0.35 * (blood - brain)
        blood = blood + 0.3 * (a[:, 0] * (78 / weight) ** 0.5 - blood)
        stimulus = rng.random(n) < np.where(stimulus > 0, 0.8, 0.08)
        depth = rng.normal(100 / (1 + (brain / (need * (1 + 0.2 * stimulus))) ** 2), 4)
        return pack(depth, stimulus, age, weight, need, blood, brain), np.abs(depth - 50) <= 10

    def best(self, s, a, t):
        error = s[:, :, 0] - 50
        learnt = np.clip(0.0012 * error.sum(axis=1), -0.3, 0.3)
        return 1.02 + 0.02 * error[:, -1] + learnt - 0.004 * (s[:, -1, 2] - 50)

    def fair(self, s, a, t):
        return 1 + 0.014 * (s[:, -1, 0] - 50)

    def poor(self, s, a, t):
        return 0.78 + 0.008 * (s[:, -1, 0] - 50)


class RadioLink(Simulator):
    """Send sixty frames at one of five rates. The signal fades, and its reading is noisy."""

    name, horizon, episodes = "radio_link", 60, 380
    columns = ("signal", "delivered", "channel", "board_heat")
    relabel, target = "return", (125,)
    propensities = True

    def initial(self, n, rng):
        usual = rng.normal(16, 2, n)
        true = rng.normal(usual, 3)
        return pack(
            rng.normal(true, 2.5), 1, rng.integers(1, 12, n), rng.normal(45, 4, n), usual, true
        )

    def usual(self, x, t):
        return softmax(*(-0.55 * (rate - (x[:, 0] - 7) / 4) ** 2 for rate in range(5)))

    def advance(self, x, a, t, rng):
        n, (_, _, channel, heat, usual, true) = len(x), x.T
        delivered = rng.random(n) < 0.96 * logistic((true - 4 - 4 * a) / 1.2)
        true = usual + 0.85 * (true - usual) + rng.normal(0, 1.6, n)
        heat = heat + rng.normal(0, 0.3, n)
        after = pack(rng.normal(true, 2.5), delivered, channel, heat, usual, true)
        return after, delivered * (a + 1.0)

    def best(self, s, a, t):
        level = 0.4 * s[:, -1, 0] + 0.6 * s[:, -4:, 0].mean(axis=1)
        return whole((level - 7.5) / 4.3, 4)

    def fair(self, s, a, t):
        return whole((s[:, -1, 0] - 10.5) / 4, 4)

    def poor(self, s, a, t):
        return whole((s[:, -1, 0] - 4.5) / 4, 4)


class Checkouts(Simulator):
    """Close a till, keep them or open one through a day. Shoppers leave a long queue."""

    name, horizon, episodes = "checkouts", 32, 550
    columns = ("queue", "tills", "crowd")
    relabel, target = "return", (60,)

    def initial(self, n, rng):
        return pack(rng.integers(0, 4, n), 2, rng.integers(0, 3, n))

    def usual(self, x, t):
        short = np.clip(0.15 * x[:, 0] + 0.3 * x[:, 2] - 0.45 * x[:, 1] + 0.3, -1.5, 1.5)
        return softmax(-short, 0.8, short)

    def advance(self, x, a, t, rng):
        n, (queue, before, crowd) = len(x), x.T
        tills = np.clip(before + a - 1, 1, 4)
        waiting = queue + rng.poisson(2 + 2 * crowd)
        served = np.minimum(waiting, rng.binomial(3 * tills.astype(int), 0.7))
        queue = np.minimum(waiting - served, 10)
        lost = waiting - served - queue
        crowd = np.clip(crowd + rng.choice((-1, 0, 1), n, p=(0.15, 0.7, 0.15)), 0, 2)
        profit = served - 0.6 * tills - 0.5 * (tills > before) - 0.2 * queue - lost
        return pack(queue, tills, crowd), profit

    def best(self, s, a, t):
        queue, tills, crowd = s[:, -1].T
        wanted = 1.3 + crowd + 0.3 * queue
        return 1 + (wanted > tills + 0.6) - (wanted < tills - 0.8)

    def fair(self, s, a, t):
        return 1 + (s[:, -1, 0] > 4) - (s[:, -1, 0] < 1)

    def poor(self, s, a, t):
        return 1 + (s[:, -1, 0] > 8) - (s[:, -1, 0] < 4)


class StressBreaks(Simulator):
    """An app offers nothing, a breathing drill or a walk each day. A step earns 1 if it is calm.

    Each user has an unlogged liking for one of the two. Stressed users stop reporting sooner.
    """

    name, horizon, episodes = "stress_breaks", 21, 800
    columns = ("stress", "took_part", "meetings", "sleep", "battery", "android", "unlocks")
    relabel, target = "return", (12,)
    propensities = True

    def initial(self, n, rng):
        day = rng.integers(3, 9, n), 0, rng.poisson(2.5, n), rng.normal(7, 1, n)
        phone = rng.uniform(5, 100, n), rng.random(n) < 0.5, rng.poisson(60, n)
        return pack(*day, *phone, rng.normal(0, 0.7, n))

    def usual(self, x, t):
        return softmax(0.3, 0.12 * (x[:, 0] - 5), 0)

    def advance(self, x, a, t, rng):
        n, (stress, _, meetings, sleep, _, android, _, liking) = len(x), x.T
        odds = np.where(a == 1, 0.6 + liking - 0.15 * (stress - 5), 2 - liking - 0.8 * meetings)
        took = (a > 0) & (rng.random(n) < logistic(odds))
        relief = took * np.where(a == 1, 0.8, 1.5) - 0.3 * ((a > 0) & ~took)
        expected = 2.15 + 0.5 * stress + 0.2 * meetings - 0.25 * (sleep - 7) - relief
        stress = whole(rng.normal(expected, 1.2), 10)
        day = stress, took, rng.poisson(2.5, n), rng.normal(7.6 - 0.12 * stress, 0.9)
        return pack(*day, rng.uniform(5, 100, n), android, rng.poisson(60, n), liking), stress <= 4

    def censor(self, run, rng):
        chance = 0.008 + 0.03 * (run["states"][:, 1:, 0] > 6)
        return until_first(rng.random(chance.shape) < chance, run["lengths"])

    def best(self, s, a, t):
        return np.where(s[:, -1, 2] <= 2, 2, 1)

    def fair(self, s, a, t):
        return 1 * (s[:, -1, 0] >= 3)

    def poor(self, s, a, t):
        return 2 * (s[:, -1, 0] >= 6)


class DyeBath(Simulator):
    """Two deterministic valves must bring a bath to its shade and heat. Hot baths use up dye."""

    name, horizon, episodes = "dye_bath", 12, 900
    columns = ("shade", "heat", "fabric", "mains")
    target, tolerance = (2, 2), 0.2
    bounds, spread, levers = (0, 1), 0.15, 2

    def initial(self, n, rng):
        return rng.uniform((0, 0, 0.5, -0.5), (1, 1, 1.5, 0.5), (n, 4))

    def valves(self, x, gain, dye, steam):
        return pack(dye + gain * (2 - x[:, 0]), steam + gain * (2 - x[:, 1]))

    def usual(self, x, t):
        return self.valves(x, 0.15, 0.42, 0.46)

    def advance(self, x, a, t, rng):
        (shade, heat, fabric, mains), (dye, steam) = x.T, a.T
        shade = shade + 0.8 * dye - fabric * shade * (0.08 + 0.05 * heat)
        heat = heat + 0.9 * steam**1.3 - (0.12 + 0.12 * dye) * (heat - mains)
        return pack(shade, heat, fabric, mains)

    def best(self, s, a, t):
        x = s[:, -1]
        return self.valves(x, 0.17, 0.44 + 0.12 * (x[:, 2] - 1), 0.48)

    def fair(self, s, a, t):
        return self.valves(s[:, -1], 0.15, 0.45, 0.45)

    def poor(self, s, a, t):
        return self.valves(s[:, -1], 0.1, 0.37, 0.42)


class SalmonLice(Simulator):
    """Leave a pen, add cleaner fish or bathe the salmon. Lice are counted on a sample of fish.

    Unlogged larvae become adults weeks later. A count of three a fish forces an early harvest.
    """

    name, horizon, episodes = "salmon_lice", 18, 700
    columns = ("lice", "warmth", "cleaners", "salinity")
    relabel, target = "return", (11.5,)

    def initial(self, n, rng):
        adults = rng.gamma(3, 0.12, n)
        water = rng.uniform(7, 14, n), 0, rng.normal(33, 1, n)
        return pack(rng.poisson(20 * adults) / 20, *water, adults, rng.gamma(3, 0.15, n))

    def usual(self, x, t):
        return softmax(1, -0.1 - 0.4 * x[:, 2], 1.5 * x[:, 0].clip(0, 2) - 1.7)

    def over(self, x):
        return x[:, 0] >= 3

    def advance(self, x, a, t, rng):
        n, (_, warmth, cleaners, salinity, adults, larvae) = len(x), x.T
        cleaners = 0.88 * cleaners + (a == 1)
        grown = larvae * 0.035 * warmth
        larvae = larvae - grown + 0.03 * warmth * adults + rng.gamma(0.8, 0.12, n)
        adults = (
            adults * np.where(a == 2, rng.beta(2, 6, n), 0.9) * np.exp(-0.17 * cleaners) + grown
        )
        lice = rng.poisson(20 * adults) / 20
        growth = 1 - 0.3 * adults - 0.2 * (a == 1) - 0.7 * (a == 2) + rng.normal(0, 0.15, n)
        water = np.clip(warmth + rng.normal(0, 0.4, n), 5, 16), cleaners, rng.normal(salinity, 0.2)
        return pack(lice, *water, adults, larvae), growth

    def best(self, s, a, t):
        lice, _, cleaners, _ = s[:, -1].T
        return np.where((lice > 1) & (t < 15), 2, (cleaners < 1.7) & (t < 14))

    def fair(self, s, a, t):
        return np.where((s[:, -1, 0] > 0.9) & (lagged(a, 1) != 2), 2, t % 6 == 0)

    def poor(self, s, a, t):
        return 2 * (s[:, -1, 0] > 0.9)


class BinPicking(Simulator):
    """A robot must empty a bin by suction, by gripping or by first shaking its contents loose.

    Suction suits boxes and fingers suit bags. A failed grasp may tangle the pile or drop an item.
    """

    name, horizon, episodes = "bin_picking", 16, 1100
    columns = ("left", "tangle", "bag", "tilt", "dropped", "glare", "belt_speed")
    relabel, target = "future", (0,)

    def initial(self, n, rng):
        pile = rng.integers(5, 10, n), rng.integers(0, 4, n), rng.random(n) < 0.45
        return pack(*pile, rng.uniform(0, 60, n), 0, rng.random(n), rng.normal(1, 0.1, n))

    def usual(self, x, t):
        return softmax(0.7 - 0.9 * x[:, 2], 0.4 * x[:, 2], 0.5 * x[:, 1] - 1.5)

    def over(self, x):
        return (x[:, 0] == 0) | (x[:, 4] > 0)

    def advance(self, x, a, t, rng):
        n, (left, tangle, bag, tilt, _, _, belt) = len(x), x.T
        odds = np.where(a == 0, 2.9 - 2 * bag - 0.045 * tilt, 0.3 + 1.3 * bag) - 0.55 * tangle
        got = (a < 2) & (rng.random(n) < logistic(odds))
        missed = (a < 2) & ~got
        tangle = np.where(a == 2, tangle - 2, tangle + missed * (rng.random(n) < 0.3)).clip(0, 3)
        bag = np.where(missed, bag, rng.random(n) < 0.45)
        tilt = np.where(missed, rng.normal(tilt, 8).clip(0, 60), rng.uniform(0, 60, n))
        dropped = missed & (rng.random(n) < 0.04)
        return pack(left - got, tangle, bag, tilt, dropped, rng.random(n), belt)

    def best(self, s, a, t):
        _, tangle, bag, tilt = s[:, -1, :4].T
        return np.where(tangle > 1, 2, (bag > 0) | (tilt > 52))

    def fair(self, s, a, t):
        return np.where(s[:, -1, 1] > 2, 2, 1)

    def poor(self, s, a, t):
        return 0


WORLDS = {kind.name: kind() for kind in Simulator.__subclasses__() if kind.__module__ == __name__}
