"""Spans as the SDK shows them inside the watched process."""
