"""The remote-sensing task sequence of the CoSMAE paper."""
