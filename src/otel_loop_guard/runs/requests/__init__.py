"""Where a request ends, and how it judges the runs within it."""
