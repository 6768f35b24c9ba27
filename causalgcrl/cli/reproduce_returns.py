"""`causalgcrl reproduce returns`."""

from typing import Any

import click

from causalgcrl.cli.options import CommaSeparated
from causalgcrl.cli.runner_options import runner_options


@click.command()
@click.option(
    "--learner",
    "learners",
    type=CommaSeparated(str.lower),
    default="glm,boosting,super_learner,mlp,mlp_dropout",
    help="Also gam. On two cores glm takes minutes, and a network takes days.",
)
@click.option(
    "--env", "envs", type=CommaSeparated(str.lower), default="cg1,ig1", help="Environments."
)
@click.option(
    "--sigma", "sigmas", type=CommaSeparated(float), default="0.001,0.01,0.1,1", help="The noise."
)
@click.option(
    "--sizes",
    type=CommaSeparated(int),
    default="50,100,500,1000,3000,5000",
    help="Numbers of training episodes.",
)
@click.option("--iterations", type=click.IntRange(1), default=100, help="Monte Carlo iterations.")
@click.option("--validation", type=click.IntRange(1), default=20, help="Episodes to score on.")
@click.option("--seed", type=click.IntRange(0), default=0, help="Fixes every result.")
@click.option(
    "--train", is_flag=True, help="Add the policy of `causalgcrl train`: 10 to 20 s a log."
)
@runner_options
def command(**settings: Any) -> None:
    """Compare GCRL-SL, FQI and the debiased learner on CG1 and IG1.

    Redraws Figures 2, 8 and 9 of Malenica and Murphy, splits GCRL-SL's shortfall among its causes,
    and shows the bias of learning from experts only.
    """
    from causalgcrl.experiments.returns.studies import reproduce_returns

    click.echo(reproduce_returns(**settings))
