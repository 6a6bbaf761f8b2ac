"""One small pure reader for each way of writing agent spans.

To add one, write a row in `variants.py` or a module with a `DIALECT`, list the module here, and put a recording of it
under tests/data/captures.
"""

from otel_loop_guard.dialects import (
    adk,
    autogen,
    beeai,
    claude_agent_sdk,
    coding,
    dspy,
    genai,
    genai_events,
    haystack,
    langfuse,
    litellm,
    mastra,
    mlflow,
    monocle,
    openinference,
    openlit,
    openllmetry,
    plain,
    spring_ai,
    strands,
    variants,
    vercel,
)

_MODULES = (
    autogen,
    claude_agent_sdk,
    dspy,
    haystack,
    mastra,
    openlit,
    strands,
    litellm,
    adk,
    openllmetry,
    vercel,
    beeai,
    openinference,
    langfuse,
    mlflow,
    monocle,
    spring_ai,
    genai_events,
)

# The first to answer wins, so those that add to the GenAI conventions come before them.
DIALECTS = (
    *coding.DIALECTS,
    *(module.DIALECT for module in _MODULES),
    *variants.DIALECTS,
    genai.DIALECT,
    plain.DIALECT,
)
