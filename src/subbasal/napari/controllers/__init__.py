"""Controllers: the state and behaviour behind the widgets, one role in each module."""
