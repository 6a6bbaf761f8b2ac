"""Whether a span, a log record, a message or an enforcer's claim is a call that has already been counted."""
