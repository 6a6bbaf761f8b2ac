"""Holds many conversations that never repeat a request, and prints the memory that is kept for each."""

import gc
import json
import sys
import tracemalloc

from tests.support.rig import Rig


def ask(rig, conversation, number):
    def messages(role, text):
        return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])

    with rig.agent() as span:
        span.set_attribute("gen_ai.conversation.id", f"conversation-{conversation}")
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.input.messages": messages("user", f"What is twice {number}?"),
            "gen_ai.output.messages": messages("assistant", f"It is {2 * number}."),
        }
        rig.tracer.start_span("chat", attributes=attributes).end()


def bytes_for_each(conversations, requests, **options):
    rig = Rig(keep_spans=False, **options)
    ask(rig, "warm-up", 0)
    tracemalloc.start()
    for number in range(requests):
        for conversation in range(conversations):
            ask(rig, conversation, number)
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return held / conversations


if __name__ == "__main__":
    count, requests = map(int, sys.argv[1:])
    each = bytes_for_each(count, requests)
    print(f"{count:,} conversations of {requests} requests hold {each * count / 1e6:.0f} MB: {each:.0f} bytes each")
