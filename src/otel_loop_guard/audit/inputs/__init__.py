"""From paths to spans: files, their compression and encoding, and the records in them."""
