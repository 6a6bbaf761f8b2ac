"""Metrics and events: each declared once, and what happens in runs mapped onto them."""
