"""Which run and turn each call belongs to, loops as episodes, and the caps and expiry of all that state."""
