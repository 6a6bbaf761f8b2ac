"""`audit`: trace files in, a report out."""
