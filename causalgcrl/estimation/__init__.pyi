from .sensitivity import confounding_bounds as confounding_bounds
from .sensitivity import confounding_weights as confounding_weights
from .sensitivity import crossing_gamma as crossing_gamma
from .sensitivity import mean_bounds as mean_bounds
from .sensitivity import selection_bounds as selection_bounds
