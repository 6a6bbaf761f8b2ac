"""OTLP: decoding it, and the receiver behind `serve`."""
