"""Warns of, blocks or halts a looping agent: the hook, and one adapter for each framework."""
