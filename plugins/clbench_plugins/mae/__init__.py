"""Continual self-supervised learning with masked autoencoders. Equation numbers are the CoSMAE paper's."""
