"""Segment, correct and measure corneal confocal microscopy.

Names load on first use, so importing the package loads neither torch nor Qt.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
