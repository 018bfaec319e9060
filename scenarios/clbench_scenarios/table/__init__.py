"""Scenarios that a TOML file defines over the user's own data."""
