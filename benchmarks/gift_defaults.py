"""How well `GIFT()` steers tumours with no simulator to choose its checkpoint.

OMP_NUM_THREADS=1 python benchmarks/gift_defaults.py
"""

from causalgcrl.experiments.gift.cohorts import Cohorts
from causalgcrl.experiments.gift.controllers import ClosedLoop
from causalgcrl.gift import GIFT

cohorts = Cohorts("tumor", 4.0, 0, None)
(trial,) = cohorts.tests(500, [6], False)
for name, control in ("behavior", None), ("gift", ClosedLoop(trial, GIFT().fit(cohorts.log))):
    print(f"{name:8} {trial.rmse(trial.run(control), cohorts.unit):.2f}")
