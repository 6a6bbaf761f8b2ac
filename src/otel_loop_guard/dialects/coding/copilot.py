"""GitHub Copilot CLI, which follows the GenAI conventions but for its shell."""

import re

from msgspec.structs import replace

from otel_loop_guard.dialects import genai
from otel_loop_guard.dialects.coding.fields import arguments, without_envelope
from otel_loop_guard.dialects.facts import AgentSpan, Call, Dialect, Fact, ProgramHint
from otel_loop_guard.dialects.record import Record
from otel_loop_guard.guard.content import CUT

_NARRATED = ("bash", "powershell", "task")
_WAITS = ("read_bash", "read_powershell", "read_agent")
# The shell's number goes up with every command.
_SHELL_TAIL = re.compile(
    r"(?:\A|\n)<(?:shellId: \S+ completed with exit code (?P<code>-?\d+)|command with shellId: [^>\n]*)>\Z"
)
_HINT = "set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=true"
_LENGTH_HINT = ProgramHint("have commands print less, since Copilot CLI keeps only a preview of long output")


def read(span: Record) -> Fact | None:
    fact = genai.read(span)
    if type(fact) is AgentSpan:
        return replace(fact, agent=fact.agent or "copilot")
    if type(fact) is not Call:
        return fact
    call = replace(
        without_envelope(fact, _SHELL_TAIL),
        args=arguments(fact.args, "description" if fact.tool in _NARRATED else None),
        waits=fact.tool in _WAITS,
        hint=_HINT,
    )
    if type(call.result) is str and call.result.startswith("Output too large"):  # Only a short preview follows.
        return replace(call, result=CUT, hint=_LENGTH_HINT)
    return call


DIALECT = Dialect("copilot_cli", read, (), _HINT, scopes=("github.copilot",))
