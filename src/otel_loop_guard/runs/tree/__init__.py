"""The span tree: what is kept of a record, the span that owns it, and the order in which records happened."""
