"""What scenarios are made of. A scenario gives a list of turns, and a turn is one call or a list of parallel ones."""

import json
import random
from functools import partial
from typing import Any, NamedTuple
from uuid import UUID

from otel_loop_guard import LoopGuard

rng = random.Random(1)


class Step(NamedTuple):
    tool: str
    args: Any
    result: Any
    error: bool = False
    pause: float = 3


def times(count, turn):
    return [turn(n) for n in range(count)]


def laps(count, turns):
    return [turn for n in range(count) for turn in turns(n)]


def decisions(turns, **options):
    guard, clock = LoopGuard(preset="balanced", **options), 0
    for number, turn in enumerate(turns):
        for step in turn if type(turn) is list else [turn]:
            clock += step.pause
            yield guard.after_call(step.tool, step.args, step.result, error=step.error, turn=number, at=clock)


def refusals(turns, **options):
    return [decision for decision in decisions(turns, **options) if not decision.allowed]


def uuid():
    return str(UUID(int=rng.getrandbits(128), version=4))


def fresh_id():
    return f"{rng.getrandbits(96):024x}"


def word():
    return "".join(rng.choice("bdfgklmnprstvz") + rng.choice("aeiou") for _ in range(4))


def prose(sentences):
    return " ".join(f"The {word()} of a {word()} holds every {word()}." for _ in range(sentences))


def code(count):
    return "\n".join(f"    {word()} = {word()}({word()}, {rng.randrange(99)})" for _ in range(count))


def lines(first, last):
    return "\n".join(f"{n}: value_{n} = compute(value_{n - 1})" for n in range(first, last))


NAMES = times(60, lambda n: word())
HITS = [f"Article {title}: how the policy on {title} works" for title in ("refunds", "returns", "repairs", "recalls")]
PAGE = "\n".join(times(30, lambda n: prose(1)))
SOURCE = code(30)
ARTICLES = times(7, lambda n: {"title": f"On {word()}", "url": f"https://example.org/{word()}", "snippet": prose(3)})
QUERIES = {
    "English": [
        "refund policy for damaged goods",
        "how to get money back broken item",
        "damaged goods refund",
        "return a broken product",
        "policy on refunds for damage",
        "reimbursement faulty delivery",
        "broken on arrival refund rules",
        "money back damaged",
        "claim for defective order",
        "refund when parcel is damaged",
    ],
    "German": [
        "Erstattung für beschädigte Ware",
        "Geld zurück bei Defekt",
        "beschädigte Ware Erstattung Regeln",
        "defektes Gerät melden",
        "Rückgabe kaputter Artikel",
        "Ersatz bei Transportschaden",
        "Reklamation einer Lieferung",
        "Schaden melden Geld zurück",
        "Regeln für Erstattungen",
        "Paket beschädigt was tun",
    ],
    "Chinese": [
        "损坏商品的退款政策",
        "商品坏了怎么退钱",
        "退款 损坏 规定",
        "如何退回破损的产品",
        "运输损坏赔偿",
        "收到坏的东西怎么办",
        "退货退款的流程",
        "破损包裹索赔",
        "有缺陷的订单退款",
        "商品损坏能退款吗",
    ],
}

# The ways in which tools and frameworks dress what a tool says.
WRAPPERS = {
    "bare": lambda text: text,
    "tags": lambda text: f"<returncode>0</returncode>\n<output>\n{text}</output>",
    "JSON": lambda text: {"output": text, "exit_code": 0, "stderr": "", "interrupted": False},
    "MCP": lambda text: {"content": [{"type": "text", "text": json.dumps({"data": text})}], "isError": False},
    "wordy": lambda text: (
        f"{text}\n[The command completed with exit code 0.]\n[Current working directory: /workspace/project]\n"
        "[Python interpreter: /opt/environments/project/bin/python]\n[Remember to review the changes, and make sure "
        "that they are as expected before you go on. Run the command again only if that is necessary.]\n"
        "[The session stays open, and keeps its variables from one command to the next.]"
    ),
}
RECEIPTS = {
    "nothing": "",
    "English": "The change was applied successfully. You may now go on with the next task on your list.",
    "Spanish": "La operación se ha realizado correctamente.",
    "Russian": "Операция успешно выполнена",
    "Japanese": "操作は正常に完了しました",
}
NOTHING_FOUND = {
    "English": "No matches found",
    "French": "Aucun résultat trouvé",
    "Chinese": "未找到结果",
    "a list": "[]",
}
ERRORS = {
    "English": "The service refused the request: the account is locked",
    "Portuguese": "O serviço recusou o pedido: a conta está bloqueada",
    "Korean": "계정이 잠겨 있어 요청이 거부되었습니다",
}


def suggestions(query):
    return f"There is no page called {query}. Did you mean {', '.join(times(8, lambda n: word()))}?"


def seeded(name, scenario):
    """Builds a scenario from a seed of its own, so that adding another scenario does not change it."""
    rng.seed(name)
    return scenario()


def built(*groups):
    return {name: seeded(name, scenario) for group in groups for name, scenario in group.items()}


def each(name, variants, scenario):
    return {f"{name}: {label}": partial(scenario, variant) for label, variant in variants.items()}


def wrapped(name, texts, scenario):
    """The scenario for each text in each wrapper."""
    return {
        f"{name}: {language}, {wrapper}": partial(scenario, wrap(text))
        for language, text in texts.items()
        for wrapper, wrap in WRAPPERS.items()
    }


def first_flag(turns, **options):
    """The number of the first call that is refused."""
    allowed = [decision.allowed for decision in decisions(turns, **options)]
    return allowed.index(False) + 1 if False in allowed else None
