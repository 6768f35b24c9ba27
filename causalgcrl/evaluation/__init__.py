"""How well a policy would do, and the choice of the best that a log can support."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
