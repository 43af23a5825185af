from subbasal.core.errors import InputError as InputError
from subbasal.core.errors import SubbasalError as SubbasalError
from subbasal.core.labels import Labels as Labels
from subbasal.core.labels import Layer as Layer
from subbasal.core.labels import Structure as Structure
from subbasal.registration.pairwise import register as register

from ._version import __version__ as __version__
from .io.scans import Stack as Stack
from .io.scans import read_stack as read_stack
from .metrics.morphometry import measure as measure
from .metrics.record import Metrics as Metrics
from .segmentation.api import segment as segment
