"""Warns of set-ups in which tool calls never reach the guard, where silence would look like health."""

import _thread
import atexit
import os
import re
import sys
import time
from contextlib import suppress
from typing import Any

from otel_loop_guard.telemetry.log import logger

WAIT_SECONDS = 60.0
"""An application is given this long to import its framework and its instrumentation."""

# Only the SDK's own samplers are recognised. Probing a custom sampler with a test span could use up its rate limit.
_DROPS_SPANS = re.compile(r"(?:ParentBased\{root:)?(AlwaysOffSampler|TraceIdRatioBased\{(?:0[^}]*|[^}]*e-\d+)\})")

# These frameworks write no spans themselves. Each is known by a module that only a program with agents imports.
_FRAMEWORKS = {
    "langgraph.pregel": ("LangChain or LangGraph", "langchain"),
    "agents.run_context": ("the OpenAI Agents SDK", "openai-agents"),
    "crewai": ("CrewAI", "crewai"),
    "smolagents": ("smolagents", "smolagents"),
    "llama_index.core.agent": ("LlamaIndex", "llama-index"),
    "agno.agent": ("Agno", "agno"),
    "dspy": ("DSPy", "dspy"),
    "claude_agent_sdk": ("the Claude Agent SDK", "claude-agent-sdk"),
}
_ANY_FRAMEWORK_TRACERS = {"langfuse", "logfire", "mlflow", "monocle_apptrace", "openlit"}
_OWN_SWITCHES = ("LANGSMITH_OTEL_ENABLED", "LANGSMITH_TRACING_MODE")
_MODEL_CLIENTS = ("openai", "anthropic", "litellm", "bedrock")
"""With one of these instrumented, the guard finds a framework's calls in the model's messages."""


class SetUp:
    """There is one for the process, so that each warning is given once."""

    def __init__(self) -> None:
        self._has_warned_of_sampler = False
        self._is_waiting = False
        self._is_settled = False
        """A step of an agent has been seen, or the lack of instrumentation has been reported."""

    def check_sampler(self, sampler: Any) -> None:
        with suppress(Exception):  # The sampler and the log's handlers are the application's.
            if not self._has_warned_of_sampler and (found := _DROPS_SPANS.match(sampler.get_description())):
                self._has_warned_of_sampler = True
                logger.warning(
                    "The sampler %s drops traces before otel-loop-guard sees them, so their loops go unreported. To "
                    "judge them without exporting them, set OTEL_LOOP_GUARD_RECORD_UNSAMPLED=true and use "
                    "opentelemetry-instrument or LoopGuardInstrumentor.",
                    found[1],
                )

    def saw_step(self) -> None:
        self._is_settled = True

    def check_frameworks_later(self) -> None:
        """Checks when the wait is over, and again at exit."""
        if not (self._is_waiting or self._is_settled):
            self._is_waiting = True
            atexit.register(self._check_frameworks)
            # A `threading.Thread` prints a KeyError when it ends, if gevent has patched the process in the meantime.
            with suppress(RuntimeError):
                _thread.start_new_thread(self._wait_and_check, (WAIT_SECONDS,))

    def _wait_again_in_child(self) -> None:
        """A server's workers may import the framework only after the fork."""
        if self._is_waiting:
            self._is_waiting = False
            self.check_frameworks_later()

    def _wait_and_check(self, seconds: float) -> None:
        time.sleep(seconds)
        self._check_frameworks()

    def _check_frameworks(self) -> None:
        if self._is_settled:
            return
        modules = set(sys.modules.copy())
        for module, (name, package) in _FRAMEWORKS.items():
            if module in modules and not _is_traced(package, modules):
                self._is_settled = True
                with suppress(Exception):
                    logger.warning(
                        "This process has loaded %s with no instrumentation, so otel-loop-guard sees none of its tool "
                        "calls. Install openinference-instrumentation-%s, and use opentelemetry-instrument or call "
                        "that package's instrumentor.",
                        name,
                        package,
                    )


def _is_traced(package: str, modules: set[str]) -> bool:
    """Says whether anything is loaded that may show the guard this framework's calls, our own adapter included."""
    subjects = "|".join((package.replace("-", "_?"), *_MODEL_CLIENTS))
    publishers = r"(openinference|opentelemetry)\.instrumentation(\.genai)?|otel_loop_guard\.enforce"
    tracer = re.compile(rf"({publishers})\.({subjects})(_v2)?|llama_index\.observability")
    return (
        any(map(tracer.fullmatch, modules))
        or not modules.isdisjoint(_ANY_FRAMEWORK_TRACERS)
        or (package == "langchain" and any(map(os.environ.get, _OWN_SWITCHES)))
    )


set_up = SetUp()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=set_up._wait_again_in_child)
