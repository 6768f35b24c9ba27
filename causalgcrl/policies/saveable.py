"""The classes that a saved policy may hold. Loading imports no other.

A class joins through one line here. It is saved attribute by attribute, and rebuilt without its
`__init__`; one that needs more has the methods `_saved()` and `_restore(state)`. Files name only
the class, so a class may move to another module, but it may not be renamed.
"""

MODULES = {
    "causalgcrl.data.goal": "Goal",
    "causalgcrl.data.schema": "Schema",
    "causalgcrl.envs.finite": "TransitionTable",
    "causalgcrl.features.encoder": "Encoder",
    "causalgcrl.features.history": "Features",
    "causalgcrl.features.states": "StateIndex",
    "causalgcrl.intervals": "Estimate",
    # Learners.
    "causalgcrl.learners.base": "Scaling",
    "causalgcrl.learners.glm": "GAMClassifier GAMRegressor GLMClassifier GLMRegressor",
    "causalgcrl.learners.mlp": "MLPClassifier MLPRegressor",
    "causalgcrl.learners.network": "Network",
    "causalgcrl.learners.shallow": "ShallowClassifier ShallowRegressor",
    "causalgcrl.learners.super_learner": "SuperLearnerClassifier SuperLearnerRegressor",
    "causalgcrl.learners.trees": "TreesClassifier TreesRegressor",
    # Policies.
    "causalgcrl.evaluation.results": "Evaluation",
    "causalgcrl.evaluation.trained": "TrainedPolicy",
    "causalgcrl.policies.backups": "DuelingValues",
    "causalgcrl.policies.cloning": "Cloning",
    "causalgcrl.policies.from_successes": "FromSuccesses",
    "causalgcrl.policies.heads": "Gaussian Softmax",
    "causalgcrl.policies.model_based": "ModelBased",
    "causalgcrl.policies.counts": "HindsightCounts Tally",
    "causalgcrl.policies.deep.planner": "Planner",
    "causalgcrl.gift.relabelling.repair": "HindsightQ",
    "causalgcrl.policies.cells": "CellPlanner",
    "causalgcrl.policies.cover": "Cover",
    "causalgcrl.policies.exclusions": "Exclusion",
    "causalgcrl.policies.fqi": "FQI StateMeans",
    "causalgcrl.policies.supervised": "ActionModel Debiased GCRLSL",
    "causalgcrl.policies.support": "Boxes Support",
    "causalgcrl.policies.tried": "Tried",
    # GIFT and its baselines.
    "causalgcrl.gift.deep.baselines.actin": "ACTIN",
    "causalgcrl.gift.deep.baselines.crn": "CRN",
    "causalgcrl.gift.deep.baselines.ct": "CT",
    "causalgcrl.gift.deep.baselines.rmsn": "RMSN",
    "causalgcrl.gift.deep.baselines.scrl": "SCRL",
    "causalgcrl.gift.deep.baselines.vcip": "VCIP",
    "causalgcrl.gift.deep.sac": "GIFT",
    # The estimators of scikit-learn that hold only arrays and settings, and no training rows.
    "sklearn.linear_model": "LinearRegression LogisticRegression Ridge Lasso ElasticNet",
    "sklearn.neural_network": "MLPClassifier MLPRegressor",
    "sklearn.pipeline": "Pipeline",
    "sklearn.preprocessing": "LabelBinarizer PolynomialFeatures SplineTransformer StandardScaler",
}

CLASSES = {
    f"{module.partition('.')[0]}.{name}": module
    for module, names in MODULES.items()
    for name in names.split()
}
"""The module of each class, under the name that files give it."""
