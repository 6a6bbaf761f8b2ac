"""One real agent for each framework, all with the same scripted model and tools, and the same `Stack` interface."""
