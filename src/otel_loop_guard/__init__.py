"""Finds AI agents that are going round in circles, from the OpenTelemetry spans they already emit."""

from otel_loop_guard.enforce.enforcer import Enforcer
from otel_loop_guard.enforce.modes import LoopDetected
from otel_loop_guard.guard.decision import Code, Decision, Summary
from otel_loop_guard.guard.loop_guard import LoopGuard
from otel_loop_guard.guard.signature import call_signature, hash_signature, stable_stringify
from otel_loop_guard.instrumentor import LoopGuardInstrumentor
from otel_loop_guard.processor import LoopGuardSpanProcessor

__all__ = [
    "Code",
    "Decision",
    "Enforcer",
    "LoopDetected",
    "LoopGuard",
    "LoopGuardInstrumentor",
    "LoopGuardSpanProcessor",
    "Summary",
    "call_signature",
    "hash_signature",
    "stable_stringify",
]
