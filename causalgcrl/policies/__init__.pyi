from .base import Policy as Policy
from .deep.planner import Planner as Planner
from .fqi import FQI as FQI
from .optimal import Optimal as Optimal
from .saving import load_policy as load_policy
from .supervised import GCRLSL as GCRLSL
from .supervised import Debiased as Debiased
from .support import Support as Support
