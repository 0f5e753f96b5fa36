"""Full-frame video stabilisation by out-of-boundary view synthesis.

`__init__.pyi` lists the public names. Each is imported when it is first used, so that `--help` does
not wait for JAX, and the functions on arrays do not need PyAV.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
