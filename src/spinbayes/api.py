"""The public Python interface. Every other module may change between releases.

A name's module is imported when the name is first used, so that work on couplings need not wait for torch.
"""

import lazy_loader

# `api.pyi` lists the names, for editors and type checkers too.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub("spinbayes", __file__)
