"""The detection engine: calls in, decisions out. No I/O, no clock and no OpenTelemetry."""
