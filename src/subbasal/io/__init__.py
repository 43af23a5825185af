"""Reads and writes users' files: scans, masks, sheets and exports. Independent of studies."""
