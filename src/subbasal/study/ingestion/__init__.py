"""Adds scans to a study.

`scans` copies the frames and describes each scan in a `ScanManifest`. `matching` recognises the
scans among the study's stacks, and `batch` updates those or creates new ones.
"""
