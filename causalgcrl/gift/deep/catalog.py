"""The deep learners, by the names that `reproduce gift` gives them."""

from typing import Any

from causalgcrl.gift.deep.baselines import actin, crn, ct, rmsn, scrl, vcip
from causalgcrl.gift.deep.sac import GIFT
from causalgcrl.policies.deep.learner import Learner
from causalgcrl.policies.deep.planner import Planner as Planner

DEEP_LEARNERS: dict[str, type[Learner[Any]]] = {
    kind.__name__.lower(): kind
    for kind in (GIFT, Planner, rmsn.RMSN, crn.CRN, ct.CT, actin.ACTIN, vcip.VCIP, scrl.SCRL)
}
