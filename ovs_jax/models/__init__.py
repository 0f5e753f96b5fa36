"""The networks, as Flax modules. Each is sized by a config, and gives float32 in any `dtype`.

`__init__.pyi` lists them. Each is imported when it is first used: Flax is slow to import, and a run
whose traces were kept does not need it.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
