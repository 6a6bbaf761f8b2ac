"""Which run a step belongs to. A thread is one conversation with a model, from a user's message to the answer."""
