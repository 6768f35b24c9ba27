"""Ten simulated worlds, written without sight of the estimators and meant to be run once.

In each, the behaviour policy and any dropout depend only on what is logged.
"""

import numpy as np
from further_worlds import Simulator, logistic, mostly, pack, pick, softmax


def reported(chance, run, rng):
    """The steps logged when each is, with the given `chance`, the last to be reported."""
    stays = np.cumprod(rng.random(chance.shape) >= chance, axis=1)
    return np.minimum(run["lengths"], stays.sum(axis=1) + 1)


class ElectricVan(Simulator):
    """Choose a van's speed for sixteen quarter hours. Speed, load and headwind drain the battery.

    The trip ends at the depot, or `stranded` when the charge runs out. Within a kilometre will do.
    """

    name, horizon, episodes = "electric_van", 16, 1200
    columns = ("km_left", "charge", "stranded", "headwind", "tonnes", "cabin")
    target, tolerance = (0,), 1
    bounds, spread = (30, 110), 11

    def initial(self, n, rng):
        km, tonnes = rng.uniform(190, 250, n), rng.uniform(0, 1, n)
        charge = 0.218 * km + rng.normal(0, 3, n)
        return pack(km, charge, 0, rng.normal(0, 8, n), tonnes, rng.normal(20, 2, n))

    def usual(self, x, t):
        return 66 + 0.8 * (x[:, 1] - 0.218 * x[:, 0]).clip(-10, 10)

    def over(self, x):
        return (x[:, 0] == 0) | (x[:, 2] > 0)

    def advance(self, x, a, t, rng):
        n, (km, charge, _, wind, tonnes, cabin) = len(x), x.T
        speed = a[:, 0] * (1 - 0.4 * rng.beta(1, 7, n))
        per_km = (0.1 + 0.03 * tonnes + 2.4e-5 * (speed + wind) ** 2) * rng.lognormal(0, 0.08, n)
        driven = np.minimum(speed / 4, km)
        flat = driven * per_km >= charge
        km = km - np.where(flat, charge / per_km, driven)
        charge = np.maximum(charge - driven * per_km, 0)
        wind, cabin = rng.normal(0.85 * wind, 4.2), rng.normal(0.7 * cabin + 6, 1.4)
        return pack(km, charge, flat, wind, tonnes, cabin)

    def best(self, s, a, t):
        km, wind = s[:, -1, 0], s[:, -1, 3]
        left = self.horizon - t
        return (4.3 * km / (left - 0.35) - 0.015 * left * wind).clip(50, 82)

    def fair(self, s, a, t):
        return 8 + 0.265 * s[:, 0, 0]

    def poor(self, s, a, t):
        return 72


class CashMachine(Simulator):
    """Send no van, a half load or a full load to a cash machine each day for three weeks.

    Withdrawals earn fees, and vans and idle cash cost. A day on which it runs dry is fined.
    """

    name, horizon, episodes = "cash_machine", 21, 900
    columns = ("cash", "paid_out", "weekday", "footfall", "model")
    relabel, target = "return", (21,)
    week = np.array([0.8, 0.7, 0.8, 1.0, 1.5, 1.4, 0.8])

    def initial(self, n, rng):
        site = rng.integers(0, 7, n), rng.uniform(8, 13, n), rng.integers(0, 4, n)
        return pack(rng.uniform(15, 50, n), 0, *site)

    def cover(self, x):
        """The cash in hand, in multiples of a usual demand for the coming day."""
        return x[:, 0] / (x[:, 3] * self.week[np.rint(x[:, 2]).astype(int) % 7])

    def usual(self, x, t):
        low = logistic((16 - x[:, 0]) / 5)
        return pack(0.92 - 0.7 * low, 0.04 + 0.35 * low, 0.04 + 0.35 * low)

    def advance(self, x, a, t, rng):
        cash, _, weekday, footfall, model = x.T
        cash = cash + 25 * a
        demand = rng.gamma(7, footfall * self.week[weekday.astype(int)] / 7)
        paid = np.minimum(demand, cash)
        cash = cash - paid
        reward = 0.2 * paid - np.array([0, 2, 2.6])[a] - 0.012 * cash - 3 * (cash == 0)
        return pack(cash, paid, (weekday + 1) % 7, footfall, model), reward

    def best(self, s, a, t):
        return (self.cover(s[:, -1]) < 1.45) * (2 if t < 18 else 1)

    def fair(self, s, a, t):
        return 2 * (s[:, -1, 0] < 9)

    def poor(self, s, a, t):
        return 1 * (s[:, -1, 0] < 12)


class StormTank(Simulator):
    """Pump a storm tank out through a wet day. Hard pumping is dear, and a full tank overflows.

    `spill` is what went over the weir in the last hour. Gauges sometimes stop reporting.
    """

    name, horizon, episodes = "storm_tank", 24, 800
    columns = ("level", "spill", "inflow", "forecast", "air")
    relabel, target = "return", (-9,)
    bounds, spread = (0, 2), 0.3

    def initial(self, n, rng):
        return pack(rng.uniform(1, 3, n), 0, 0.5, rng.normal(0, 0.6, n), rng.normal(11, 4, n))

    def usual(self, x, t):
        return 0.1 + 0.22 * x[:, 0]

    def advance(self, x, a, t, rng):
        n, (level, _, inflow, forecast, air) = len(x), x.T
        inflow = 0.4 * inflow + rng.gamma(2, 0.19 * np.exp(0.7 * forecast))
        water = np.maximum(level + inflow - a[:, 0], 0)
        spill = np.maximum(water - 4, 0)
        forecast, air = rng.normal(0.6 * forecast, 0.48), air + rng.normal(0, 0.4, n)
        after = pack(np.minimum(water, 4), spill, inflow, forecast, air)
        return after, -0.7 * a[:, 0] ** 2 - 5 * spill

    def censor(self, run, rng):
        return reported(0.005 + 0.01 * (run["states"][:, 1:, 2] > 1), run, rng)

    def best(self, s, a, t):
        level, _, inflow, forecast = s[:, -1, :4].T
        rate = 0.2 + 0.16 * level + 0.2 * inflow + 0.14 * forecast
        return rate - 0.05 * max(t - 17, 0)

    def fair(self, s, a, t):
        return 0.2 + 0.22 * s[:, -1, 0]

    def poor(self, s, a, t):
        return 0.05 + 0.17 * s[:, -1, 0]


class LensPolisher(Simulator):
    """Raise, hold or lower a sprung pad. It stops at the glass, and further travel becomes force.

    Force wears off the `excess`, which must end near zero. Too much force can crack the lens,
    which is then scrapped and logged with an excess of 5.
    """

    name, horizon, episodes = "lens_polisher", 15, 1300
    columns = ("excess", "gap", "force", "hardness", "cracked", "humidity")
    target, tolerance = (0,), 0.5
    propensities = True

    def initial(self, n, rng):
        lens = rng.uniform(5, 10, n), rng.uniform(1, 3, n), 0, rng.uniform(0.8, 1.3, n), 0
        return pack(*lens, rng.normal(45, 8, n))

    def feed(self, x, wanted):
        """0 to 3: up, hold, down slowly or down fast, whichever comes nearest a `wanted` force."""
        travel = x[:, 1] + (wanted - x[:, 2]) / 4
        return np.digitize(travel, [-0.25, 0.2, 0.7])

    def usual(self, x, t):
        return mostly(self.feed(x, (1.2 * x[:, 0] - 0.6).clip(-1.5, 4)), 4, 0.7)

    def over(self, x):
        return x[:, 4] > 0

    def advance(self, x, a, t, rng):
        n, (excess, gap, force, hardness, _, humidity) = len(x), x.T
        travel = np.array([-0.6, 0, 0.35, 0.9])[a] * rng.normal(1, 0.12, n)
        height = gap - force / 4 - travel + rng.normal(0, 0.05, n)
        gap, force = np.maximum(height, 0), 4 * np.maximum(-height, 0)
        cracked = rng.random(n) < (force > 0) * logistic(0.8 * (force - 9.5))
        excess = excess - ~cracked * 0.22 * force / hardness * rng.lognormal(0, 0.2, n)
        return pack(np.where(cracked, 5, excess), gap, force, hardness, cracked, humidity)

    def best(self, s, a, t):
        return self.feed(s[:, -1], (2 * s[:, -1, 0] - 0.6).clip(-1.5, 4.5))

    def fair(self, s, a, t):
        return self.feed(s[:, -1], (1.2 * s[:, -1, 0] - 0.2).clip(-1.5, 3.4))

    def poor(self, s, a, t):
        return self.feed(s[:, -1], (1.2 * s[:, -1, 0] - 0.2).clip(-1.5, 2.4))


class FirstAntibiotic(Simulator):
    """One decision: which of four antibiotics to start before the culture comes back.

    Resistance follows recent use, travel and care homes. One drug needs working kidneys.
    """

    name, horizon, episodes = "first_antibiotic", 1, 6000
    columns = (
        "cured", "clearance", "fever", "last_drug", "travelled", "care_home", "age", "bmi", "month",
    )  # fmt: skip
    target = (1,)

    def initial(self, n, rng):
        age = rng.integers(18, 95, n)
        clearance = rng.normal(125 - 0.85 * age, 16).clip(10, None).round()
        last = rng.choice(5, n, p=[0.2, 0.2, 0.1, 0.1, 0.4])
        exposure = rng.random(n) < 0.2, rng.random(n) < 0.5 * logistic((age - 80) / 5)
        rest = age, rng.normal(27, 4, n).round(1), rng.integers(1, 13, n)
        return pack(0, clearance, rng.normal(37.6, 0.7, n).round(1), last, *exposure, *rest)

    def usual(self, x, t):
        hot = (x[:, 2] - 37.6).clip(-1, 1)
        return softmax(0.4 - 0.6 * (x[:, 1] < 45), 0.5, 0.6 * hot - 0.3, 0.7 * x[:, 5] - 0.1)

    def advance(self, x, a, t, rng):
        clearance, fever, last, travelled, home, age = x[:, 1:7].T
        deep = logistic((fever - 38.1) / 0.2)
        odds = pack(
            2 - 2.4 * logistic((50 - clearance) / 6) - 2.4 * deep,
            0.3 - 1.1 * travelled - 0.6 * home - 0.4 * deep,
            1.4 - 1.8 * travelled - 1.3 * home,
            0.7 - 0.3 * travelled - 0.4 * deep,
        )
        after = x.copy()
        chance = logistic(pick(odds, a) - 1.5 * (last == a) - 0.01 * (age - 55))
        after[:, 0] = rng.random(len(x)) < chance
        return after

    def best(self, s, a, t):
        clearance, fever, last, travelled, home = s[:, -1, 1:6].T
        other = np.where((travelled + home > 0) | (last == 2), 3, 2)
        return np.where((clearance > 55) & (fever < 38) & (last != 0), 0, other)

    def fair(self, s, a, t):
        return 2 * (s[:, -1, 2] > 38.5)

    def poor(self, s, a, t):
        return 1


class OvarianStimulation(Simulator):
    """A hormone dose at each of five scans should end with 9 to 15 follicles.

    Sensitivity is unlogged, but follows a blood test, age and weight. Counts are noisy.
    """

    name, horizon, episodes = "ovarian_stimulation", 5, 2000
    columns = ("follicles", "oestradiol", "amh", "age", "kg", "cycle_days")
    target, tolerance = (12,), 3.5
    bounds, spread = (50, 450), 55

    def initial(self, n, rng):
        age, kg = rng.integers(25, 43, n), rng.normal(68, 10, n).round()
        amh = rng.lognormal(2.7 - 0.04 * (age - 33), 0.5)
        response = (amh / 15) ** 0.7 * (68 / kg) ** 0.6 * rng.lognormal(0, 0.25, n)
        shown = 0, rng.lognormal(5, 0.25, n), amh, age, kg, rng.integers(25, 33, n)
        return pack(*shown, response, 0)

    def usual(self, x, t):
        return 225 - 35 * np.log(x[:, 2] / 15) + 3 * (2.4 * t - x[:, 0]).clip(-8, 8)

    def advance(self, x, a, t, rng):
        after = x.copy()
        growth = 5.6 * x[:, 6] * a[:, 0] / (a[:, 0] + 250)
        after[:, 7] = grown = x[:, 7] + rng.gamma(8, growth / 8)
        after[:, 0] = np.rint(grown * rng.lognormal(0, 0.12, len(x)))
        after[:, 1] = (150 + 130 * grown * (t + 1)) * rng.lognormal(0, 0.25, len(x))
        return after

    def best(self, s, a, t):
        follicles, _, amh = s[:, -1, :3].T
        dose = 200 - 100 * np.log(amh.clip(1) / 15) + 22 * (2.35 * t - follicles)
        return dose.clip(90, 340)

    def fair(self, s, a, t):
        return 200 - 70 * np.log(s[:, -1, 2].clip(1) / 15)

    def poor(self, s, a, t):
        return 270


class WeightCoach(Simulator):
    """For twelve weeks an app sends a summary, sets a strict plan or books a call with a coach.

    Strict plans work while unlogged resolve lasts. Those who seldom open the app tend to leave.
    """

    name, horizon, episodes = "weight_coach", 12, 1600
    columns = ("lost", "days_opened", "start_kg", "holiday", "age", "android")
    relabel, target = "return", (4,)
    propensities = True

    def initial(self, n, rng):
        resolve = rng.beta(5, 3, n)
        person = rng.normal(98, 13, n).round(1), 0, rng.integers(20, 70, n), rng.random(n) < 0.5
        return pack(0, rng.binomial(7, resolve), *person, resolve, 0)

    def usual(self, x, t):
        return softmax(0.4, 0.15 * (x[:, 1] - 4), -0.15 * (x[:, 1] - 4) - 0.2)

    def advance(self, x, a, t, rng):
        n, after = len(x), x.copy()
        kg, holiday, resolve, fat = x[:, [2, 3, 6, 7]].T
        effort = resolve * np.array([0.45, 1.25, 0.5])[a] * (1 - 0.7 * holiday)
        after[:, 7] = fat = fat + (effort - 0.15) * kg / 98 + rng.normal(0, 0.2, n)
        change = pick(pack(-0.01, -0.08 - 0.1 * holiday, 0.3 * (0.95 - resolve)), a)
        after[:, 6] = resolve = np.clip(resolve + change + rng.normal(0, 0.05, n), 0.02, 0.98)
        after[:, 0] = rng.normal(fat, 0.35).round(1)
        after[:, 1], after[:, 3] = rng.binomial(7, resolve), rng.random(n) < 0.12
        return after, after[:, 0] - x[:, 0]

    def censor(self, run, rng):
        return reported(0.015 + 0.06 * (run["states"][:, 1:, 1] < 3), run, rng)

    def best(self, s, a, t):
        keen = (s[:, -2:, 1].mean(axis=1) > 3.7) | (t > 9)
        return np.where(keen & (s[:, -1, 3] < 0.5), 1, 2)

    def fair(self, s, a, t):
        return (1, 0, 2)[t % 3]

    def poor(self, s, a, t):
        return 1 * (s[:, -1, 1] > 3)


class CoffeeRoaster(Simulator):
    """Burner and fan must bring a batch to its colour and temperature in fourteen minutes.

    The drum heats slowly, damp beans lag, and hot beans give off heat of their own.
    """

    name, horizon, episodes = "coffee_roaster", 14, 1000
    columns = ("colour", "beans", "drum", "moisture", "kg", "room")
    target, tolerance = (59, 209), 3
    bounds, spread, levers = (0, 1), 0.15, 2

    def initial(self, n, rng):
        batch = rng.normal(11, 1, n), rng.uniform(10, 14, n), rng.normal(22, 3, n)
        return pack(100, rng.normal(90, 4, n), rng.normal(200, 10, n), *batch)

    def follow(self, x, t, gain, lean=0.0, bias=0.0):
        """Burner and fan settings that chase a usual curve of bean temperature."""
        behind = (215 - 125 * np.exp(-t / 5.3) - x[:, 1]) / 20
        push = (gain * behind + lean * (x[:, 4] - 12) + bias).clip(-0.25, 0.25)
        return pack(0.55 + push, 0.45 - 0.6 * push)

    def usual(self, x, t):
        return self.follow(x, t, 0.1)

    def advance(self, x, a, t, rng):
        n, (colour, beans, drum, moisture, kg, room) = len(x), x.T
        dried = 0.2 * moisture * logistic((beans - 120) / 15)
        drum = drum + 0.35 * (150 + 170 * a[:, 0] - 50 * a[:, 1] - drum) + rng.normal(0, 2, n)
        heating = 2.2 * (drum - beans) / kg - 2.5 * dried + 1.5 * logistic((beans - 196) / 4)
        beans = beans + heating + rng.normal(0, 1, n)
        colour = colour - 9 * logistic((beans - 195) / 16) * rng.lognormal(0, 0.1, n)
        return pack(colour, beans, drum, moisture - dried, kg, room)

    def best(self, s, a, t):
        return self.follow(s[:, -1], t, 0.4, 0.015)

    def fair(self, s, a, t):
        return self.follow(s[:, -1], t, 0.15)

    def poor(self, s, a, t):
        return self.follow(s[:, -1], t, 0.1, bias=0.025)


class FreeTrial(Simulator):
    """A week of software trial: stay quiet, send a guide, offer a demo or ask for the sale.

    `status` is 1 once paying and -1 once gone. Asking before the product is set up puts people off.
    """

    name, horizon, episodes = "free_trial", 7, 2800
    columns = ("status", "set_up", "sessions", "seats", "demos", "asks", "channel", "region")
    relabel, target = "future", (1,)
    propensities = True

    def initial(self, n, rng):
        interest, seats = rng.normal(0, 0.6, n), np.ceil(rng.lognormal(1.4, 1, n))
        source = rng.integers(0, 4, n), rng.integers(0, 6, n)
        return pack(0, 0, rng.poisson(2 * np.exp(interest)), seats, 0, 0, *source, interest)

    def usual(self, x, t):
        return softmax(0.7, 0.4, 0.7 * (x[:, 3] > 5) - 0.5, 0.2 * t - 0.8)

    def over(self, x):
        return x[:, 0] != 0

    def advance(self, x, a, t, rng):
        n, after = len(x), x.copy()
        set_up, _, seats, demos, asks = x[:, 1:6].T
        interest, large = x[:, 8], logistic((seats - 6) / 2)
        aid = pick(pack(0, 1.7 - large, (0.8 + 2 * large) * 0.5**demos, 0), a)
        after[:, 1] += rng.random(n) < logistic(interest + aid - 1.2 - 0.25 * set_up)
        buys = rng.random(n) < logistic(0.8 * set_up + interest + (a == 3) * (2 - 0.5 * asks) - 4.6)
        quits = rng.random(n) < logistic(1.5 * (a == 3) - 0.5 * set_up - interest - 2.8)
        after[:, 0] = np.where(buys, 1, -1.0 * quits)
        after[:, 2] = rng.poisson(np.exp(interest) * (1.5 + 0.5 * after[:, 1]))
        after[:, 4] += a == 2
        after[:, 5] += a == 3
        return after

    def best(self, s, a, t):
        set_up, _, seats, demos = s[:, -1, 1:5].T
        return np.where((set_up > 3) | (t > 4), 3, 1 + ((seats > 5) & (demos < 2)))

    def fair(self, s, a, t):
        return 3 if t in (3, 6) else 1

    def poor(self, s, a, t):
        return 3 * (t % 2)


class SatelliteSlew(Simulator):
    """Fire a thruster left, right or not at all, to end pointing at a star and nearly still.

    Each firing shakes a solar panel, whose sway is unlogged and tugs at the body.
    """

    name, horizon, episodes = "satellite_slew", 30, 650
    columns = ("angle", "rate", "inertia", "volts")
    target, tolerance = (0, 0), 0.28

    def initial(self, n, rng):
        craft = rng.uniform(0.8, 1.3, n), rng.normal(28, 0.5, n)
        return pack(rng.uniform(-8, 8, n), rng.normal(0, 0.5, n), *craft, 0, 0)

    def fire(self, x, lead, band):
        error = x[:, 0] + lead * x[:, 1]
        return 1 + (error < -band) - (error > band)

    def usual(self, x, t):
        return mostly(self.fire(x, 2, 0.7), 3, 0.65)

    def advance(self, x, a, t, rng):
        n, (angle, rate, inertia, volts, bend, sway) = len(x), x.T
        kick = 0.3 * (a - 1) * rng.normal(1, 0.1, n) / inertia
        sway = 0.9 * sway - 0.5 * bend - 0.5 * kick
        rate = rate + kick + 0.12 * bend + rng.normal(0, 0.13, n)
        volts = rng.normal(0.8 * volts + 5.6, 0.3)
        return pack(angle + 0.5 * rate, rate, inertia, volts, bend + sway, sway)

    def best(self, s, a, t):
        return self.fire(s[:, -1], 2, 0.5)

    def fair(self, s, a, t):
        return self.fire(s[:, -1], 2, 0.9)

    def poor(self, s, a, t):
        return self.fire(s[:, -1], 1.2, 1.1)


WORLDS = {kind.name: kind() for kind in Simulator.__subclasses__() if kind.__module__ == __name__}
