"""Classifiers with a closed-form solution on frozen features."""
