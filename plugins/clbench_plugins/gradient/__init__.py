"""Classifiers that are trained by SGD."""
