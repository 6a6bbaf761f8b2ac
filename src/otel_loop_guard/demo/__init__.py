"""Scripted agents, run through the real SDK and processor."""
