"""CLAD-C (Verwimp et al., 2023) on SODA10M (Han et al., 2021)."""
