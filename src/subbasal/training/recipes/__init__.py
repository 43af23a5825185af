"""One module for each value of ``subbasal train --recipe``."""
