"""Corrections of one frame's labels.

Each function returns new labels and leaves its arguments unmodified. Points are (row, column) in
pixels.
"""
