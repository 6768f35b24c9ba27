from .gift.studies import reproduce_gift as reproduce_gift
from .returns.studies import reproduce_returns as reproduce_returns
