from .evaluator import Evaluator as Evaluator
from .evaluator import evaluate as evaluate
from .results import Comparison as Comparison
from .results import Evaluation as Evaluation
from .trained import TrainedPolicy as TrainedPolicy
from .training import train as train
