"""Model-written runs that go round in circles."""

from tests.guard.scenarios import (
    ARTICLES,
    ERRORS,
    HITS,
    NAMES,
    NOTHING_FOUND,
    PAGE,
    QUERIES,
    RECEIPTS,
    SOURCE,
    WRAPPERS,
    Step,
    built,
    code,
    each,
    fresh_id,
    laps,
    lines,
    prose,
    rng,
    suggestions,
    times,
    uuid,
    word,
    wrapped,
)

rng.seed("loops")
THOUGHTS = {
    "English": ("I have all that I need for the report, so let me check the plan once more", "first", "again", "now"),
    "French": ("J'ai tout ce qu'il faut pour le rapport, mais je vais revoir le plan", "encore", "avant", "bien"),
    "Chinese": ("我已经有了写报告所需的全部资料。让我再检查一下计划", "吧", "看看", "一遍"),
}
PADDINGS = {
    "English": ("harbour bridge opening", "year", "date", "ceremony", "history"),
    "Spanish": ("apertura del puente", "fecha", "historia", "ceremonia", "origen"),
}
NOISE = {
    "a time": lambda n: f"2030-01-01T10:{n:02}:07Z",
    "a duration": lambda n: f"{rng.uniform(1, 900):.1f} ms",
    "an id": lambda n: fresh_id(),
    "a serial number": lambda n: f"Vorgang {70_311 + n}",
    "a count of attempts": lambda n: f"attempt {n + 1}",
    "a score": lambda n: f"score {rng.random():.3f}",
}
UNFAMILIAR_NOISE = {"a word": lambda n: word(), "a number": lambda n: rng.randrange(999)}
TITLES = ("The harbour bridge in winter", *["The harbour bridge at night"] * 2)
HUGE = times(2, lambda n: prose(600))
LONG_ARTICLES = times(5, lambda n: {"text": prose(30)})
ANSWER = "Damaged or broken goods: send us a photo within 14 days, and we refund the money or ship a new item."
STUCK = "The volume is not mounted, and the job cannot start until it is."


def budget(n):
    return f"You have sent {n + 1} messages, and have {9000 - 130 * n - n * n} tokens left."


def scored(articles):
    return [{**article, "score": round(rng.random(), 4)} for article in articles]


def thought(words, n):
    return f"{words[0]} {words[1 + n % 3]}"


REPEATS = {
    "exact repeat": lambda: times(6, lambda n: Step("search", {"q": "lid"}, "No results")),
    "repeat with keys reordered": lambda: times(
        6, lambda n: Step("get", dict([("a", 1), ("b", 2)][:: (-1) ** n]), "nothing")
    ),
    "cycle of two": lambda: laps(4, lambda n: [Step("plan", {}, "First act."), Step("act", {}, "First plan.")]),
    "cycle of five": lambda: laps(
        4, lambda n: [Step(f"step_{k}", {}, f"Go on to the step after {k}") for k in range(5)]
    ),
    "cycle of forty": lambda: laps(2, lambda n: [Step("read", {"f": k}, lines(k, k + 1)) for k in range(40)]),
    "do and undo": lambda: laps(4, lambda n: [Step("write", {"f": "a"}, "ok"), Step("delete", {"f": "a"}, "ok")]),
    "edit and revert": lambda: laps(
        4,
        lambda n: [
            Step("edit", {"old": "-", "new": "+"}, "1 replacement"),
            Step("test", {}, f"FAILED test_discount\n1 failed in 1.{n}s"),
            Step("edit", {"old": "+", "new": "-"}, "1 replacement"),
            Step("test", {}, f"FAILED test_surcharge\n1 failed in 2.{n}s"),
        ],
    ),
    "the same batch": lambda: times(
        5, lambda n: rng.sample([Step("read", {"f": f}, f"Text of {f}") for f in "abc"], 3)
    ),
    "the same large batch": lambda: times(7, lambda n: [Step("read", {"f": f}, f"Text of {f}") for f in range(50)]),
    "endless wait": lambda: laps(
        40, lambda n: [Step("sleep", {"s": 120}, "ok"), Step("status", {}, "queued", pause=120)]
    ),
    "endless wait with no times": lambda: laps(
        80, lambda n: [Step("sleep", {}, "ok", pause=0), Step("job", {}, "-", pause=0)]
    ),
    "a test that edits moved, and that is then only rerun": lambda: [
        *laps(3, lambda n: [Step("edit", {"new": code(2)}, "ok"), Step("test", {}, f"{9 - 3 * n} failed")]),
        *times(2, lambda n: Step("test", {}, "3 failed")),
    ],
    "a file that is read, and then said to be unchanged": lambda: [
        Step("read", {}, s) for s in (SOURCE, *["Unchanged"] * 3)
    ],
    "a failure that was slower the first time": lambda: [
        Step("test", {}, f"{STUCK} {s} ms", True) for s in (90, 40, 40, 40)
    ],
    "an endless wait with sleeps of any length": lambda: laps(
        80, lambda n: [Step("sleep", {"s": 30 + n}, "ok", pause=30), Step("status", {}, "queued")]
    ),
    "a terminal that is told to wait, ever longer": lambda: times(
        110, lambda n: Step("sh", {"c": f"sleep {n + 5}"}, "")
    ),
    "a quick poll that never finishes": lambda: [Step("job", {}, {"state": "running"})] * 30,
    "a count that never ends": lambda: times(110, lambda n: Step("job", {}, f"It has looked {n} times.")),
    "a poll that moved and then stuck": lambda: times(40, lambda n: Step("job", {}, f"{min(20 * n, 99)}% done")),
}

HIDDEN_REPEATS = {
    "fresh timestamp": lambda: times(
        6, lambda n: Step("check", {}, f"2030-01-01T10:0{n}:00Z the volume is not mounted")
    ),
    "a log's timestamp": lambda: times(
        4, lambda n: Step("check", {}, f"2030-01-01 10:0{n}:00,{7 * n % 4}19 WARNING {STUCK}")
    ),
    "fresh receipt": lambda: times(6, lambda n: Step("send", {"text": "Hi"}, {"sent": True, "message_id": fresh_id()})),
    **each("noise in a sentence", NOISE, lambda noise: times(20, lambda n: Step("check", {}, f"{STUCK} ({noise(n)})"))),
    **each("noise in JSON", NOISE, lambda noise: times(20, lambda n: Step("check", {}, {"a": STUCK, "b": noise(n)}))),
    **each("noise in an error", NOISE, lambda noise: times(9, lambda n: Step("run", {}, f"{noise(n)}: {STUCK}", True))),
    **each("noise after a page", NOISE, lambda noise: times(12, lambda n: Step("fetch", {}, f"{PAGE}\n{noise(n)}"))),
    **each(
        "noise deep in a huge result",
        NOISE | UNFAMILIAR_NOISE,
        lambda noise: times(30, lambda n: Step("dump", {}, f"{HUGE[0]} {noise(n)}. {HUGE[1]}")),
    ),
    **each(
        "unfamiliar noise",
        UNFAMILIAR_NOISE,
        lambda noise: times(36, lambda n: Step("check", {}, {"message": STUCK, "xk": noise(n)})),
    ),
    **each(
        "a rotating fragment",
        WRAPPERS,
        lambda wrap: times(12, lambda n: Step("look", {}, wrap(f"{PAGE[:700]}\nOffer: {word()}\n{PAGE[700:]}"))),
    ),
    "a cycle with a fresh id in every result": lambda: laps(
        6,
        lambda n: [Step(tool, {}, {"state": "on hold", "request": fresh_id()}) for tool in ("get", "release", "check")],
    ),
    "a random name in an error": lambda: times(8, lambda n: Step("run", {}, f"/tmp/{word()}.py: {STUCK}", True)),
    "an id that now and then looks like a number": lambda: times(
        12, lambda n: Step("sh", {}, f"Chunk {(f'{n}e7b8a3', f'49{n}bc')[n % 3 == 2]} took {1 + n % 2}.5 s\n{PAGE}")
    ),
    "several ids in a long log": lambda: times(
        9, lambda n: Step("build", {}, "\n".join([PAGE[:1100], *times(3, lambda k: f"Building in /tmp/{word()}")]))
    ),
    "scores that drift": lambda: times(12, lambda n: Step("search", {"q": "lid"}, scored(ARTICLES))),
}

WRITES = {
    **each(
        "one note stored again and again",
        {
            "a serial id": lambda n: {"id": n + 8},
            "ids with gaps": lambda n: {"id": 1000 + n * n},
            "a UUID": lambda n: {"id": uuid()},
            "a queue's id": lambda n: {"message_id": fresh_id(), "status": "queued"},
            "a low number": lambda n: f"Note {n + 1} is in the notebook",
            "a rising size": lambda n: f"Saved. The notebook has {40 + 23 * n} characters",
        },
        lambda receipt: times(21, lambda n: Step("remember", {"text": "The user likes tea and cats"}, receipt(n))),
    ),
    "one order placed again and again": lambda: times(
        12, lambda n: Step("order", {"sku": "A_1"}, f"Order {n + 3} was placed")
    ),
    **each(
        "one ticket with a fresh key",
        {"at the top": lambda key: {"idempotency_key": key}, "nested": lambda key: {"headers": {"X-Request-Id": key}}},
        lambda keyed: times(
            12, lambda n: Step("create", {"title": "The printer is down", **keyed(uuid())}, {"ticket_id": 70 + n})
        ),
    ),
    "a script that places one order dozens of times": lambda: [
        laps(20, lambda n: [Step("add", {"item": 9}, "Added"), Step("pay", {}, {"order_id": 3150 + n})])
    ],
}

REWORDINGS = {
    "one wish in other words, always refused": lambda: [
        Step("act", {"do": wish}, "You can't do that here.")
        for wish in ("open the gate", "unlock gate", "push it open", "force the lock", "lift the latch", "pull gate")
    ],
    **each("one answer", QUERIES, lambda queries: [Step("search", {"q": q}, ARTICLES[:3]) for q in queries]),
    **each(
        "one answer that echoes the query",
        QUERIES,
        lambda queries: [Step("search", {"q": q}, {"query": q, "hits": scored(ARTICLES[:4])}) for q in queries],
    ),
    **each(
        "a reshuffle of a short list",
        {"English": QUERIES["English"]},
        lambda queries: [Step("search", {"q": q}, "\n".join(rng.sample(HITS, 4))) for q in queries],
    ),
    **each(
        "a new mix of known hits",
        QUERIES,
        lambda queries: [Step("search", {"q": q}, scored(rng.sample(ARTICLES, 5))) for q in queries],
    ),
    "a reshuffle with scores and a receipt": lambda: [
        Step("search", {"q": q}, {"hits": scored(rng.sample(ARTICLES[:5], 5)), "request": fresh_id()})
        for q in QUERIES["English"]
    ],
    "a reshuffle of long hits": lambda: [
        Step("search", {"q": q}, scored(rng.sample(LONG_ARTICLES, 5))) for q in QUERIES["English"]
    ],
    "a command that gains flags, and whose output has a new time": lambda: times(
        5, lambda n: Step("sh", {"c": "show the mounts" + "".join(f" --{k}" for k in NAMES[:n])}, f"10:0{n}:00 {STUCK}")
    ),
    "clicks that change nothing": lambda: [Step("click", {"on": name}, PAGE) for name in NAMES[:9]],
    "one edit with small changes, whose echo hardly differs": lambda: times(
        6, lambda n: Step("edit", {"f": "a.py", "s": f"# {NAMES[n]}\n{SOURCE}"}, f"{SOURCE}\n# {NAMES[n]}" + " " * n)
    ),
    "one short answer": lambda: [Step("search", {"q": q}, ANSWER) for q in QUERIES["English"]],
    "drifting timeout": lambda: times(8, lambda n: Step("fetch", {"timeout": 10 + n}, PAGE)),
    "overlapping re-reads": lambda: [
        Step("read", {}, PAGE),
        *times(9, lambda n: Step("read", {"from": n + 1}, "\n".join(PAGE.split("\n")[n : n + 15 + n % 3]))),
    ],
    **wrapped(
        "one file rewritten with trivial changes",
        RECEIPTS,
        lambda r: times(8, lambda n: Step("write", {"f": "a.py", "s": f"# {word()}\n{SOURCE}" + "\n" * (n % 3)}, r)),
    ),
    "one file rewritten, with a reply that gives its size": lambda: times(
        9, lambda n: Step("write", {"f": "a.py", "s": SOURCE + "\n" * 9 * n}, f"Wrote {900 + 9 * n} bytes")
    ),
    "one letter that is redrafted with another greeting, and shown": lambda: times(
        7, lambda n: Step("draft", {"s": f"{word()}, {PAGE[:900]}"}, f"The draft has {900 + n * 7 % 5} letters")
    ),
    "one file rewritten with a new version number": lambda: times(
        8, lambda n: Step("write", {"f": "a.py", "s": f"# Version {n}\n{SOURCE}"}, "Wrote a.py")
    ),
    **wrapped(
        "paging past the end",
        NOTHING_FOUND,
        lambda r: times(12, lambda n: Step("list", {"page": n + 1}, prose(20) if n < 3 else r)),
    ),
    "paging past the end, with an echo": lambda: times(
        12, lambda n: Step("list", {"offset": 50 * n}, {"offset": 50 * n, "items": [prose(4)] if n < 3 else []})
    ),
    "paging past the end, with noise": lambda: times(
        14, lambda n: Step("list", {"page": n}, {"items": [prose(9)] if n < 2 else [], "took": 20 + 7 * n % 11})
    ),
    "paging past the end into errors": lambda: times(
        14, lambda n: Step("list", {"page": n}, *((prose(9),) if n < 3 else (f"Page {n} is out of range", True)))
    ),
    **each(
        "a thought that spins", THOUGHTS, lambda words: times(9, lambda n: Step("think", {"t": thought(words, n)}, ""))
    ),
    **each(
        "a to-do list that spins",
        RECEIPTS,
        lambda r: times(9, lambda n: Step("todo", [{"task": t, "status": "open"} for t in rng.sample(HITS, 4)], r)),
    ),
    "a to-do item that is started again and again": lambda: times(
        9, lambda n: Step("todo", [{"task": "Write the report", "status": ("open", "started")[n % 2]}], "Updated")
    ),
}

FAILURES = {
    "an error behind a budget": lambda: times(13, lambda n: Step("edit", {}, f"{budget(n)}\n{STUCK}", True)),
    "one answer behind a budget that every result has": lambda: [
        *times(3, lambda n: Step(NAMES[n], {}, f"{budget(n)}\n{prose(1)}")),
        *times(9, lambda n: Step("edit", {}, f"{budget(n + 3)}\n{STUCK}")),
    ],
    "a failure that is not marked as one": lambda: times(
        6, lambda n: Step("validate", {"n": n}, {"ok": False, "reason": STUCK})
    ),
    "a passing fault that does not pass": lambda: [Step("get", {}, "503 Service Unavailable", True)] * 9,
    **each(
        "one error, changing arguments", ERRORS, lambda text: times(6, lambda n: Step("query", {"n": n}, text, True))
    ),
    "one command that gains flags, and fails without a word": lambda: times(
        5, lambda n: Step("sh", {"c": "make the app" + "".join(f" --{k}" for k in NAMES[:n])}, "Exit code 1", True)
    ),
    "one booking at other times, with one error that quotes them": lambda: times(
        6,
        lambda n: Step(
            "book",
            {"at": f"{n + 10}h", "title": "a room at the hotel by the harbour"},
            f"{n + 10}h is not in the right format",
            True,
        ),
    ),
    "one command that gains flags and fails alike, with other work between": lambda: laps(
        8,
        lambda n: [
            Step("sh", {"c": "make the app" + "".join(f" --{k}" for k in NAMES[:n])}, STUCK, True),
            Step("read", {"f": NAMES[n]}, prose(3)),
        ],
    ),
    "a server that is restarted and never answers": lambda: laps(
        8, lambda n: [Step("start", {}, f"[1] {word()}"), Step("get", {}, "The connection was refused", True)]
    ),
    "a query that is varied after each look at the schema, and fails alike": lambda: laps(
        8,
        lambda n: [
            Step("sql", {"q": f"select total from orders where {word()} = {word()}"}, "No such column: total", True),
            Step("describe", {"table": NAMES[n]}, prose(2)),
        ],
    ),
    "a cycle of two failures": lambda: laps(
        4, lambda n: [Step("mount", {}, "Busy", True), Step("run", {}, STUCK, True)]
    ),
    "one error, sibling tools": lambda: times(
        6, lambda n: Step(f"tool_{n}", {"n": n}, "401: the token has expired", True)
    ),
    "an error that quotes each guess": lambda: times(
        14, lambda n: Step("open", {"p": f"a{n + 2}.py"}, f"There is no file called 'a{n + 2}.py'", True)
    ),
    **each(
        "a query that is padded, and fails with other suggestions",
        PADDINGS,
        lambda words: times(5, lambda n: Step("page", {"q": " ".join(words[: n + 1])}, suggestions(words[n]), True)),
    ),
    "a tool named for waiting fails": lambda: times(
        4, lambda n: Step("create_poll", {}, "403: the token has expired", True)
    ),
    **each(
        "patches that never move the failure",
        ERRORS,
        lambda text: laps(
            9, lambda n: [Step("edit", {"new": code(2)}, "ok"), Step("test", {}, f"{text} 1.{n}s", True)]
        ),
    ),
}

LOOPS = built(REPEATS, HIDDEN_REPEATS, WRITES, REWORDINGS, FAILURES)

# Only the arguments show these, so `LoopGuard` refuses them before the call and not after it.
WITHOUT_RESULTS = {
    "one read of a secret that is hidden": [Step("secret", {"name": "db"}, "[REDACTED]")] * 6,
    "a click and a look at a screen that is not recorded": laps(
        6, lambda n: [Step("click", {"on": "Save"}, "[image: 800x600]"), Step("look", {}, "[image: 800x600]")]
    ),
}
