"""Registration of overlapping frames, and selection of frames that do not overlap."""
