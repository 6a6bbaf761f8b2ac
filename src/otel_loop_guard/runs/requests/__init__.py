"""Where a request ends, how it judges the runs within it, and how its conversation judges it."""
