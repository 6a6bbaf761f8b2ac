"""Agent programs with scripted models. None of them mentions the guard."""
