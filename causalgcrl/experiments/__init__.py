"""The papers' figures and tables."""

import lazy_loader

from causalgcrl.runner import Runner as Runner

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
