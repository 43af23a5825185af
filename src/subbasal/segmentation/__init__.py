"""Segmentation of frames into layers and structures. Importing `api` does not import torch."""
