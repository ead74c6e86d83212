"""Figures over many stored probes. Pure functions, which need no model."""
