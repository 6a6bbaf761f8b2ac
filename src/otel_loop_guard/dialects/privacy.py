"""Which records have to do with a model, and what in them is known to hold no content.

`strip_content` and collector-config/private.yaml both follow these lists. The patterns must mean the same to Python
and to Go. After a change here, run `python collector-config/generate.py`.
"""

import re

from otel_loop_guard.dialects import DIALECTS


def _any_of(names: str, *patterns: str) -> str:
    """Makes a pattern for the whole of a text. `names` has spaces between them, and `*` stands for any characters."""
    escaped = [re.escape(name).replace(r"\*", ".*") for name in names.split()]
    return f"^({'|'.join([*escaped, *patterns])})$"


# A record has to do with a model if one of its attributes, its event's name or its scope says so.

_MARKERS = {name for dialect in DIALECTS for name in dialect.markers} - {"target"}  # Every Rust span has a `target`.
MODEL_KEYS = _any_of(
    """gen_ai.* llm.* ai.* mcp.* agent.* tool.* embedding.* retrieval.* reranker.* input.value output.value
    openinference.* traceloop.* langfuse.* langsmith.* mlflow.* lmnr.* braintrust.* gcp.vertex.agent.* pydantic_ai.*
    haystack.* mastra.* spring.ai.* crewai.* claude_code.* codex.* gemini_cli.* qwen-code.*""",
    *map(re.escape, sorted(_MARKERS)),
)
_LIBRARIES = """agent_framework agno anthropic autogen bedrock beeai claude_agent_sdk codex cohere
    com.anthropic crewai dspy fastmcp gen_ai genai google.adk google.genai google_adk google_genai google_generativeai
    groq haystack langchain langfuse langgraph langsmith litellm llama_index llamaindex mastra mcp mistralai mlflow
    monocle ollama openai openinference openlit pydantic_ai semantic_kernel smolagents strands traceloop vertexai"""
_PUBLISHERS = r"(opentelemetry\.(instrumentation|util)\.|logfire\.|@|@arizeai/)?"
MODEL_SCOPES = _any_of(
    "",
    f"{_PUBLISHERS}({'|'.join(map(re.escape, _LIBRARIES.split()))})([-._/ ].*)?",
    *map(re.escape, sorted({scope for dialect in DIALECTS for scope in dialect.scopes})),
)
_PACKAGES = "|".join(name.replace(".", r"[/\\]") for name in ("agents", "ai", *_LIBRARIES.split()))
MODEL_FRAME = rf"(-packages|node_modules)[/\\]@?({_PACKAGES})[-_/\\]|org\.springframework\.ai\."
"""A stack trace with such a frame is of an exception that came through an agent, and may quote a tool's arguments.

The HTTP span around the agent records that exception again. The Collector cannot see which spans lie within it.
"""
PLAIN_KEYS = _any_of("http.* url.* db.* rpc.* messaging.*")
"""A span with one of these is known to be something else, and so stays as it is even within an agent's span."""


# Of such a record, only the attributes in the next three lists are kept.

NAME_KEYS = """gen_ai.tool.name tool.name ai.toolCall.name haystack.tool.name tool_name function_name
    gen_ai.agent.name agent.name agent_name gen_ai.workflow.name ai.telemetry.functionId tool.agent_role
    traceloop.association.properties.lc_agent_name gen_ai.request.model gen_ai.response.model llm.model_name
    llm.request.model_name llm.response.model_name embedding.model_name ai.model.id ai.response.model
    langfuse.observation.model.name mlflow.llm.model http.route"""
WHOLE_KEYS = _any_of(
    f"""{NAME_KEYS} loop_guard.* service.name service.version deployment.environment.name
    langfuse.observation.usage_details langfuse.observation.cost_details mlflow.chat.tokenUsage"""
)
"""These are kept whatever they hold."""

OPERATION_KEYS = """gen_ai.operation.name openinference.span.kind traceloop.span.kind langfuse.observation.type
    ai.operationId mcp.method.name mastra.span.type mlflow.spanType span.type"""
STEP_KEYS = "traceloop.entity.name traceloop.workflow.name gen_ai.task.name graph.node.id graph.node.name executor.id"
LIST_KEY = "gen_ai.response.finish_reasons"
LABEL_KEYS = _any_of(
    f"""{OPERATION_KEYS} {STEP_KEYS} gen_ai.system gen_ai.provider.name llm.system llm.provider ai.model.provider
    llm.request.type gen_ai.output.type gen_ai.tool.type gen_ai.tool.status gen_ai.request.stream
    {LIST_KEY} gen_ai.response.finish_reason llm.finish_reason ai.response.finishReason
    gen_ai.conversation.id session.id conversation.id user.id enduser.id gen_ai.agent.id gen_ai.response.id
    gen_ai.tool.call.id ai.toolCall.id tool.id tool_use_id call_id mcp.session.id jsonrpc.request.id
    graph.node.parent_id error.type exception.type exception.escaped success event.name model model_name
    server.address server.port http.request.method http.method http.response.status_code http.status_code
    openinference.project.name langfuse.observation.level langfuse.environment langfuse.release langfuse.version
    langfuse.internal.as_root langfuse.internal.is_app_root mlflow.traceRequestId
    logfire.span_type logfire.pending_parent_id logfire.level_num logfire.sample_rate"""
)
NOT_A_LABEL = r"[\s@]"
"""A label is kept only if it is one word, since some instrumentations put a message where a type or an id belongs."""

FIGURE_KEYS = _any_of(
    """gen_ai.usage.* gen_ai.aggregated_usage.* gen_ai.cost.* gen_ai.client.* gen_ai.server.* llm.token_count.*
    llm.usage.* llm.cost.* ai.usage.* *_tokens *Tokens *_token_count *tokens_per_second *duration *duration_ms
    operation.cost cost_usd gen_ai.request.temperature gen_ai.request.top_p gen_ai.request.top_k
    gen_ai.response.time_to_first_chunk"""
)
NOT_A_FIGURE = r"[^0-9.]"
"""A figure is kept only if it is a number, which some senders write as text."""


# The name of a span or an event is kept if it is of a kind that programmers write.

_IDENTIFIER = r"[A-Za-z_]+[0-9]{0,2}([./][A-Za-z_]+[0-9]{0,2})*"
CODE_NAME = f"^((execute_tool|invoke_agent|invoke_workflow) )?{_IDENTIFIER}( [0-9][0-9]?)?$"
AROUND_A_NAME = (f"^{_IDENTIFIER} ", r"\.[A-Za-z_]+$")
"""A span's name is also kept if, without one of these, it is one of its own NAME_KEYS or STEP_KEYS: `chat gpt-4o`."""
NAMED_BY_SPAN = {"langfuse.observation.type": "^(tool|agent)$", "mlflow.spanType": '^"(TOOL|AGENT)"$'}
"""These tracers record the name of a tool or an agent only as the name of its span."""
NAME_IN_METADATA = '"lc_agent_name": "'
"""OpenInference has a LangChain agent's name in `metadata`, after this. The span of that name keeps it."""
PLAIN_NAME = f"^{_IDENTIFIER}([ -]{_IDENTIFIER})?$"
"""The guard may report an agent or a tool by such a name, though it has only a span's name to take it from."""
EVENT_NAME = rf"^(exception|(gen_ai|ai|loop_guard|claude_code|codex|gemini_cli|qwen-code)\.{_IDENTIFIER})$"
STRIPPED = "stripped"
"""This stands in for a name or a body that is not known to be safe."""
