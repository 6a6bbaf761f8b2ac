"""Gives the steps of a run to its detectors, and follows each loop and what it wastes."""
