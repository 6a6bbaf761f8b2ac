"""Model-written runs that look like loops and are not."""

import base64
from itertools import accumulate, product

from tests.guard.scenarios import (
    ERRORS,
    NAMES,
    NOTHING_FOUND,
    PAGE,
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

rng.seed("healthy")
LETTER = "Thank you for your order. It left our warehouse this morning, and should reach you by the end of the week."
PLACES = [".env", "config/app.toml", "settings.yaml", "etc/app.ini", "app.json"]
PLATEAUS = [10, 10, 25, 25, 25, 25, 40, 40, 40, 40, 40, 40, 55, 55, 55, 80, 80, 80, 80, 100]
ROWS = list(accumulate(times(40, lambda n: rng.randrange(200, 900))))
DRAFTS = list(accumulate(times(12, lambda n: prose(2) + "\n")))
VERSIONS = list(accumulate(range(9), lambda text, n: text.replace(text.split("\n")[n], code(1)), initial=SOURCE))
STAGES = ["queued", "building", *["testing"] * 5, *["deploying"] * 6, "live"]
COMMAND = "curl -sS -X PATCH -H 'Accept: application/json' -d '{{\"squash\": true}}' https://example.org/v3/acme/repos/{}/rules"
NOTICE = f"Nobody was found. {prose(9)}"
ITEMS = times(25, lambda n: prose(1))
TABLE = times(72, lambda n: f"{NAMES[n % 6]},{prose(1)}")
BIG_PAGE = "\n".join(times(300, lambda n: prose(1)))


def stamp(n):
    return f"2030-01-01T10:{n:02}:07Z"


def todos(done):
    return {"todos": [{"task": f"Move {NAMES[k]} over", "status": "done" if k < done else "open"} for k in range(9)]}


def form(filled):
    return PAGE + "".join(f'\ntextbox "{NAMES[k]}" value="{NAMES[k + 20] * (k < filled)}"' for k in range(14))


CONSTANT_REPLY = {
    **wrapped(
        "different files", RECEIPTS, lambda r: times(15, lambda n: Step("write", {"f": NAMES[n], "s": code(5)}, r))
    ),
    **wrapped(
        "one command for each file",
        RECEIPTS,
        lambda r: times(30, lambda n: Step("sh", {"c": f"convert in/{NAMES[n]}.png -resize 50% -strip out/"}, r)),
    ),
    **wrapped("one letter to many", RECEIPTS, lambda r: times(30, lambda n: Step("mail", {"to": n, "s": LETTER}, r))),
    **each("a draft that grows", RECEIPTS, lambda r: [Step("save", {"f": "a.md", "s": text}, r) for text in DRAFTS]),
    **each("a to-do list ticked off", RECEIPTS, lambda r: times(10, lambda n: Step("todo", todos(n), r))),
    **each("thoughts that go on", RECEIPTS, lambda r: times(20, lambda n: Step("think", {"thought": prose(2)}, r))),
    "a folder, and then those within it": lambda: [
        Step("sh", {"c": f"mkdir -p app/src/{n}"}, "") for n in ("", *NAMES[:9])
    ],
    "one title, and then its variants": lambda: [
        Step("add", {"title": f"Weekly team meeting {name}"}, "Added") for name in ("", *NAMES[:9])
    ],
    "every user in every group": lambda: [
        Step("add", {"u": u, "g": g}, "ok") for u, g in product(NAMES[:5], NAMES[5:10])
    ],
    "every user in every group, through a shell": lambda: [
        Step("sh", {"c": f"sudo usermod -aG {g} {u}"}, "") for u, g in product(NAMES[:5], NAMES[5:10])
    ],
    "one long command for each item": lambda: [Step("sh", {"c": COMMAND.format(name)}, "200") for name in NAMES[:12]],
    "one long command for each item, with its number": lambda: times(
        12, lambda n: Step("sh", {"c": f"{COMMAND.format(NAMES[n])} -d rank={n}"}, "200")
    ),
    "one text on each slide": lambda: times(
        15, lambda n: Step("footer", {"slide": n, "s": LETTER}, f"Slide {n} is updated")
    ),
    "packages that install with one warning": lambda: [
        Step("sh", {"c": "cd app"}, ""),
        *(Step("sh", {"c": f"pip install -q {name}"}, f"WARNING: {LETTER}") for name in NAMES[:9]),
    ],
    "a checklist that is ticked off after each piece of work": lambda: laps(
        14,
        lambda n: [
            Step("write", {"f": NAMES[n], "s": code(9)}, "ok"),
            Step("write", {"f": "TODO.md", "s": "\n".join(f"[{' x'[k <= n]}] {ITEMS[k]}" for k in range(14))}, "ok"),
        ],
    ),
    "files that are written, with a long notice each time": lambda: times(
        9, lambda n: Step("write", {"f": NAMES[n], "s": code(30)}, PAGE)
    ),
    "a list that is worked off": lambda: times(14, lambda n: Step("remove", {"id": n}, "\n".join(ITEMS[n + 1 :]))),
    "an inbox that is shown after each mail is archived": lambda: times(
        12, lambda n: Step("archive", {"subject": NAMES[n]}, [{"text": item} for item in ITEMS[n + 1 :]])
    ),
    "a list that is added to": lambda: times(
        12, lambda n: Step("note", {"s": ITEMS[n + 12]}, "\n".join(f"{k}. {s}" for k, s in enumerate(ITEMS[: n + 13])))
    ),
    "a file that is sent whole, each time with one more real change": lambda: [
        Step("write", {"f": "a.py", "s": text}, "ok") for text in VERSIONS
    ],
    "a letter with a name in it": lambda: times(
        30, lambda n: Step("mail", {"to": f"{NAMES[n]}@example.org", "s": f"Dear {NAMES[n]}. {LETTER}"}, "sent")
    ),
    "batch work with receipts": lambda: times(
        30, lambda n: Step("send", {"to": n}, {"queued": True, "id": fresh_id()})
    ),
    "numbered thoughts": lambda: times(
        20, lambda n: Step("think", {"thought": prose(2), "n": n}, {"n": n, "history": n})
    ),
}

KEYS = {
    "one letter to customers whose ids were in the prompt": lambda: times(
        12, lambda n: Step("mail", {"customer_id": uuid(), "s": LETTER}, {"sent": True, "id": fresh_id()})
    ),
    "requests that were listed, and are approved with one comment": lambda: [
        Step("list", {}, ids := times(9, lambda n: uuid())),
        *(Step("approve", {"request_id": key, "comment": "Fine by me"}, "Approved") for key in ids),
    ],
    "keys that are deleted": lambda: times(12, lambda n: Step("delete", {"key": uuid()}, "OK")),
    "different tickets, each with a key of its own": lambda: times(
        12, lambda n: Step("create", {"title": prose(1), "idempotency_key": uuid()}, f"Created ticket {n + 1}")
    ),
}

CHECKS = {
    **each(
        "a check that passes after each edit",
        WRAPPERS,
        lambda wrap: laps(
            25, lambda n: [Step("edit", {"new": code(2)}, wrap("")), Step("test", {}, wrap("31 réussis"))]
        ),
    ),
    **each(
        "a file written whole, with a real change, and checked",
        WRAPPERS,
        lambda wrap: laps(
            8, lambda n: [Step("write", {"f": "a.py", "s": VERSIONS[n]}, wrap("")), Step("lint", {}, wrap("Clean"))]
        ),
    ),
    "a long script that passes after each edit": lambda: laps(
        25, lambda n: [Step("edit", {"new": code(2)}, "ok"), Step("python", {"script": SOURCE}, "All is well")]
    ),
    "a check that gains a flag, and passes after each edit": lambda: laps(
        25, lambda n: [Step("edit", {"new": code(2)}, "ok"), Step("sh", {"c": "lint src tests" + " -q" * (n > 0)}, "")]
    ),
    "four checks after each edit": lambda: laps(
        9,
        lambda n: [Step("edit", {"new": code(2)}, "ok"), *(Step(name, {}, f"{name} is content") for name in NAMES[:4])],
    ),
    "fewer failures after each edit": lambda: laps(
        12, lambda n: [Step("edit", {"line": n}, "ok"), Step("test", {}, f"{12 - n} failed, {n} passed", True)]
    ),
    "a failure that each edit alters": lambda: laps(
        12,
        lambda n: [Step("edit", {"new": code(2)}, "ok"), Step("test", {}, f"FAILED total: {n * 37 % 50} != 64", True)],
    ),
    "a check that fails and is mended, again and again": lambda: laps(
        24,
        lambda n: [Step("edit", {"new": code(2)}, "ok"), Step("lint", {}, *(("Clean",), ("Bad style", True))[n % 2])],
    ),
    "a silent check after each silent edit": lambda: laps(
        9, lambda n: [Step("sh", {"c": f"touch {NAMES[n]}"}, ""), Step("sh", {"c": "make check"}, "")]
    ),
    "one remedy for each new conflict": lambda: laps(
        8, lambda n: [Step("take_theirs", {}, "Updated 1 path"), Step("go_on", {}, f"Conflict in: {prose(1)}", True)]
    ),
    "closer looks at different parts of a table": lambda: [
        Step("sql", {"q": "select * from players"}, "\n".join(TABLE)),
        *times(
            5, lambda n: Step("sql", {"q": f"select * from players where (team = {NAMES[n]})"}, "\n".join(TABLE[n::6]))
        ),
    ],
    "a closer look at one file after each search": lambda: laps(
        9,
        lambda n: [
            Step("read", {"from": 2 * n}, "\n".join(ITEMS[: 25 - n % 2 * 12])),
            Step("grep", {"for": NAMES[n]}, prose(2)),
        ],
    ),
    "edits whose replies show lines that were read": lambda: [
        Step("edit", {"show": "all"}, BIG_PAGE[:4000]),
        *times(6, lambda n: Step("edit", {"delete": code(9)}, "\n".join(BIG_PAGE.split("\n")[3 * n : 3 * n + 20]))),
    ],
    "a failure that takes four edits": lambda: laps(
        5, lambda n: [Step("edit", {"new": code(2)}, "ok"), Step("test", {}, "FAILED test_total: 59 != 64", True)]
    ),
    **each(
        "reading back each edit",
        WRAPPERS,
        lambda wrap: laps(
            9, lambda n: [Step("edit", {"line": n, "new": code(1)}, wrap("")), Step("read", {}, wrap(VERSIONS[n]))]
        ),
    ),
    "five things checked once more": lambda: laps(
        2, lambda n: [Step("get", {"id": k}, f"{NAMES[k]} is set") for k in range(5)]
    ),
    "back to the same start page by another link, after each article": lambda: laps(
        12, lambda n: [Step("read", {"n": n}, prose(9)), Step("click", {"on": NAMES[n]}, PAGE)]
    ),
    "one long report from a build of each module that was edited": lambda: laps(
        12, lambda n: [Step("edit", {"new": code(2)}, "ok"), Step("build", {"module": NAMES[n]}, SOURCE)]
    ),
    "back to the list after each item": lambda: laps(
        20, lambda n: [Step("list", {}, PAGE), Step("open", {"n": n}, prose(9))]
    ),
}

SEARCHES = {
    **wrapped(
        "searches that find nothing",
        NOTHING_FOUND,
        lambda r: times(14, lambda n: Step("sh", {"c": f"grep -rn {NAMES[n]} src tests"}, r)),
    ),
    **each(
        "searches that fail for finding nothing",
        {"empty": "", "a code": "Exit code 1", "tags": "<returncode>1</returncode>\n<output>\n</output>"},
        lambda r: times(14, lambda n: Step("sh", {"c": f"grep -rn {NAMES[n]} src tests"}, r, True)),
    ),
    "searches that echo and find nothing": lambda: times(
        14, lambda n: Step("find", {"q": NAMES[n]}, f"No hit for {NAMES[n]}")
    ),
    **each(
        "probing a few places",
        {"English": "No such file or directory", "quoted": "File not found: {}", "German": "Datei {} nicht gefunden"},
        lambda text: [Step("read", {"path": place}, text.format(place), True) for place in PLACES],
    ),
    "a count that is narrowed step by step": lambda: times(
        10,
        lambda n: Step(
            "sql", {"q": f"select count(*) from a where {' and '.join(NAMES[: n + 1])}"}, f"{ROWS[20 - n]} rows in all"
        ),
    ),
    "one question about each city, with one sentence of figures": lambda: times(
        12,
        lambda n: Step(
            "ask", {"q": f"weather in {NAMES[n]}"}, f"The weather is fair, at {n * 7 % 30} degrees. {LETTER}"
        ),
    ),
    "names that get one long notice": lambda: times(
        15, lambda n: Step("screen", {"q": f"{word()} {word()}"}, {"notice": NOTICE, "id": fresh_id()})
    ),
    "one question about each thing, with a wordy refusal": lambda: times(
        12, lambda n: Step("ask", {"q": f"warranty terms covering {NAMES[n]}"}, LETTER)
    ),
    "customers of whom few have a dispute": lambda: times(
        20, lambda n: Step("disputes", {"customer": 7001 + 13 * n}, [prose(2)] if n in (1, 13) else [])
    ),
    "long records that differ only in their ids": lambda: times(
        12, lambda n: Step("device", {"n": n}, f"{PAGE}\nSerial: {fresh_id()}")
    ),
    "one sheet of figures for each firm": lambda: times(
        12,
        lambda n: Step("ask", {"q": f"{NAMES[n]} key figures"}, "\n".join(f"{k}: {rng.randrange(999)}" for k in NAMES)),
    ),
    "probing a few places through a shell": lambda: [
        Step("sh", {"c": f"cat /home/app/project/{place}"}, f"cat: /home/app/project/{place}: No such file", True)
        for place in PLACES
    ],
    "one query narrowed in several ways, each with its own answer": lambda: [
        Step("search", {"q": f"history of the harbour {name}"}, prose(4)) for name in ("", *NAMES[:9])
    ],
    "different pages that do not exist": lambda: [
        Step("page", {"q": f"history of the {name}"}, suggestions(name), True) for name in NAMES[:9]
    ],
    "searches with some hits in common": lambda: times(
        12, lambda n: Step("search", {"q": f"history of the {word()}"}, PAGE[:300] + prose(8))
    ),
    "pages in one large frame": lambda: times(20, lambda n: Step("fetch", {"url": NAMES[n]}, PAGE * 4 + prose(1))),
    "listings that differ in one name": lambda: times(
        30, lambda n: Step("ls", {"n": n}, "\n".join(f"pkg_{n}/a.py:{k}: def f_{k}()" for k in range(40 + n * 7 % 50)))
    ),
    "the same fields for each city": lambda: times(
        30, lambda n: Step("weather", {"city": NAMES[n]}, {"c": n % 9, "sky": "clear"})
    ),
    "empty days after a full one": lambda: times(12, lambda n: Step("agenda", {"day": n}, [] if n else [prose(4)])),
    "searches that are sorry to find nothing": lambda: times(
        14, lambda n: Step("search", {"q": f"{word()} {word()}"}, "Sorry, we could not find anything.")
    ),
    "a limit that is doubled to see more": lambda: times(
        6, lambda n: Step("log", {"limit": 8 * 2**n}, "\n".join(BIG_PAGE.split("\n")[: 8 * 2**n]))
    ),
    "paging": lambda: times(30, lambda n: Step("read", {"page": n}, lines(10 * n, 10 * n + 12))),
}

FAILURES = {
    **each(
        "five passing faults and a success",
        {"503": "HTTP 503 Service Unavailable", "429": "429 Too Many Requests", "a timeout": "The request timed out"},
        lambda text: [*[Step("get", {}, text, True)] * 5, Step("get", {}, prose(2))],
    ),
    "a server that is tried in another way after each sleep": lambda: laps(
        7,
        lambda n: [
            Step("sh", {"c": "curl app/health" + " -v" * n}, "The connection was refused", True),
            Step("sleep", {"s": 10}, "ok"),
        ],
    ),
    "retries that back off, each with a new attempt number": lambda: times(
        8, lambda n: Step("get", {"try": n}, "The replica is catching up", True, 2**n / 2)
    ),
    "searches that find nothing now and then, between other work": lambda: laps(
        9, lambda n: [Step("find", {"q": NAMES[n]}, "No such name is known", True), Step("read", {"f": n}, prose(4))]
    ),
    "items that say ok:false among others that went through": lambda: times(
        20, lambda n: Step("bill", {"id": NAMES[n]}, {"ok": n % 8 == 0, "note": "The card on file was checked"})
    ),
    **each(
        "batch work in which items fail alike",
        ERRORS,
        lambda text: times(40, lambda n: Step("bill", {"id": NAMES[n]}, *((text, True) if n % 10 > 1 else ("ok",)))),
    ),
    **each(
        "a short batch in which all fail",
        ERRORS,
        lambda text: times(10, lambda n: Step("bill", {"id": NAMES[n]}, f"{NAMES[n]}: {text}", True)),
    ),
    **each("retries that back off", ERRORS, lambda text: times(7, lambda n: Step("get", {}, text, True, 2**n / 2))),
    "letters of which many bounce": lambda: times(
        30,
        lambda n: Step("mail", {"to": NAMES[n], "s": LETTER}, *(("The mailbox is full", True) if n % 7 else ("ok",))),
    ),
    "the first four rows of an import are refused": lambda: times(
        9,
        lambda n: Step(
            "add",
            {"id": NAMES[n], "plan": "the basic plan from the spring campaign"},
            *((ERRORS["English"], True) if n < 4 else ("ok",)),
        ),
    ),
    "one command for each file, of which several running fail": lambda: times(
        14,
        lambda n: Step("sh", {"c": f"unzip -q -o {NAMES[n]}"}, *((ERRORS["English"], True) if 2 < n < 10 else ("",))),
    ),
    "three wordings of a search that fail for finding nothing": lambda: times(
        3, lambda n: Step("sh", {"c": "grep -rn total src" + " -i" * (n > 0) + " lib" * (n > 1)}, "Exit code 1", True)
    ),
    "retries whose pauses grow evenly": lambda: times(7, lambda n: Step("get", {}, "503 busy", True, 3 + 2 * n)),
    "retries whose pauses level off": lambda: times(12, lambda n: Step("get", {}, "503 busy", True, min(2**n, 16))),
    "retries with a sleep": lambda: laps(
        8, lambda n: [Step("get", {}, "503 busy", True), Step("sleep", {"s": 2**n}, "ok")]
    ),
    "a form that asks for one more field each time": lambda: times(
        6, lambda n: Step("book", dict.fromkeys(NAMES[: n + 1], "to be agreed"), f"{NAMES[n + 1]}: {prose(1)}", True)
    ),
    "a command that gains a flag for each new error": lambda: times(
        6, lambda n: Step("sh", {"c": "make the app" + "".join(f" --{k}" for k in NAMES[:n])}, prose(1), True)
    ),
    "one more look after each of three different failures": lambda: [
        *laps(3, lambda n: [Step("list", {}, PAGE), Step("open", {"id": NAMES[n]}, ERRORS["English"], True)]),
        Step("open", {"id": NAMES[3]}, prose(9)),
    ],
    "nine folders that are looked for, each missing": lambda: times(
        9, lambda n: Step("ls", {"path": NAMES[n]}, f"The folder {NAMES[n]} does not exist", True)
    ),
    "records that are looked up and are not there": lambda: times(
        14, lambda n: Step("get", {"id": 300 + n}, "Not found", True)
    ),
    "one fan-out": lambda: [
        [Step("query", {"n": n}, "no such column: totl", True) for n in range(9)],
        Step("query", 0, "42"),
    ],
}

POLLS = {
    **each(
        "a quick poll that is unfinished",
        {"a word": "pending", "a sentence": "The export is still running.", "JSON": {"id": 7, "status": "IN_PROGRESS"}},
        lambda reply: [*[Step("job", {"id": 7}, reply)] * 20, Step("job", {"id": 7}, "done")],
    ),
    "a look at a folder beside an unfinished poll": lambda: laps(
        9, lambda n: [Step("job", {}, {"state": "running"}), Step("ls", {}, "input.csv")]
    ),
    "a count of work that rises by one for a long time": lambda: times(
        60, lambda n: Step("job", {}, f"It has copied {n + 10} files.")
    ),
    "a noisy loss that falls": lambda: times(
        40, lambda n: Step("job", {}, f"epoch {n + 1}, loss {0.95**n + rng.uniform(0, 0.2):.3f}")
    ),
    "a status in a wordy frame, of which one word changes": lambda: times(
        15, lambda n: Step("job", {}, WRAPPERS["wordy"](NAMES[n]))
    ),
    **each("a poll with plateaus", WRAPPERS, lambda wrap: [Step("job", {}, wrap(f"{n}% fertig")) for n in PLATEAUS]),
    **each("a poll that counts rows", WRAPPERS, lambda wrap: [Step("job", {}, wrap(f"已复制 {n} 行")) for n in ROWS]),
    **each("a poll with a goal", WRAPPERS, lambda wrap: times(60, lambda n: Step("job", {}, wrap(f"{n + 9} de 80")))),
    **each("a poll through named stages", WRAPPERS, lambda wrap: [Step("job", {}, wrap(stage)) for stage in STAGES]),
    "a poll with one change of stage": lambda: [
        Step("job", {}, {"job": "export", "state": stage}) for stage in ("pending", *["running"] * 6, "done")
    ],
    "a poll with plateaus and the time": lambda: [
        Step("job", {}, {"progress": done, "checked": stamp(n)}) for n, done in enumerate(PLATEAUS)
    ],
    "a poll that lingers near its end": lambda: [Step("job", {}, f"{n}% done") for n in (20, 55, 80, *[99] * 15, 100)],
    "a poll that fails, but moves": lambda: [
        Step("ready", {}, f"The replica is {n} segments behind", True) for n in (40, 34, 34, 27, 19, 19, 19, 11, 5, 5)
    ],
    "four jobs polled together, which finish one by one": lambda: times(
        12, lambda n: times(4, lambda k: Step("job", {"id": k}, f"Job {k} is {min(100, (n + 1) * (8 + 15 * k))}% done"))
    ),
    "a job named by a UUID, which counts what it has inserted": lambda: times(
        20, lambda n: Step("job", {"id": "6a1775ae-92e8-4b8d-bcf7-0624c38f7261"}, {"inserted": 40 * n + n % 3})
    ),
    "a countdown in a field": lambda: times(20, lambda n: Step("job", {}, {"remaining_seconds": 200 - 9 * n})),
    "a time of arrival": lambda: times(20, lambda n: Step("job", {}, f"Copying, ETA 00:{40 - n}:00")),
    "a pod that is pending, and ages": lambda: times(
        20, lambda n: Step("sh", {"c": "kubectl get pod web"}, f"Status: Pending, age {3 * n}s")
    ),
    "ten jobs that are polled in turn": lambda: laps(
        20, lambda n: times(10, lambda k: Step("job", {"id": k}, f"{n * (k + 2)} rows copied"))
    ),
    "a poll that backs off": lambda: times(7, lambda n: Step("job", {}, "running", pause=2**n / 2)),
    "sleeps of any length": lambda: laps(
        10, lambda n: [Step("sh", {"c": f"sleep 30 # for {NAMES[n]}"}, ""), Step("status", {}, "running")]
    ),
    "a count of work that is first seen at two": lambda: times(
        20, lambda n: Step("job", {}, f"It has copied {n + 2} files.")
    ),
    "polling by one number": lambda: times(40, lambda n: Step("status", {}, f"{PAGE}\nRows copied: {n}")),
    "polling in JSON": lambda: times(40, lambda n: Step("status", {}, {"state": "running", "done": n, "took_ms": 7})),
    "a loss that falls": lambda: times(30, lambda n: Step("status", {}, f"10:{n:02}:07 training, loss {0.9**n:.4f}")),
    "a count that follows a time": lambda: times(
        20, lambda n: Step("status", {}, f"copied,10:{n:02}:07,{100 + 40 * n},rows")
    ),
    "a growing log": lambda: times(20, lambda n: Step("tail", {}, lines(1, n + 2))),
    "a long log that grows by a line": lambda: times(
        40, lambda n: Step("tail", {}, PAGE * 3 + "\n".join(NAMES[:n]).upper())
    ),
    "a sliding log": lambda: times(
        30, lambda n: Step("tail", {}, "\n".join(f"built {k} in place" for k in NAMES[n : n + 25]))
    ),
    "a shrinking queue": lambda: times(15, lambda n: Step("pending", {}, lines(n + 1, 20))),
    "a countdown": lambda: times(10, lambda n: Step("status", {}, f"Restarting, {100 - 10 * n}s remaining")),
    "sleep, then check": lambda: laps(10, lambda n: [Step("sh", {"c": "sleep 30"}, ""), Step("status", {}, "running")]),
    "a tool named for waiting": lambda: times(12, lambda n: Step("waitForJob", {}, "still running")),
    "checks a minute apart": lambda: times(12, lambda n: Step("status", {}, "running", pause=70)),
}

STATEFUL = {
    "a queue of tasks": lambda: times(40, lambda n: Step("next_item", {}, f"Item {n}: {prose(1)}")),
    "a stream of numbers": lambda: times(
        40, lambda n: Step("read", {}, times(60, lambda k: {"v": rng.randrange(10**5)}))
    ),
    "turning pages": lambda: laps(
        15, lambda n: [Step("click", {"on": "Next"}, "geklickt"), Step("text", {}, lines(n, n + 1))]
    ),
    "a next button that shows the whole page": lambda: times(
        12, lambda n: Step("next", {}, "\n".join([PAGE, *times(6, lambda k: prose(1))]))
    ),
    "instructions that each change a little of a large page": lambda: times(
        12, lambda n: Step("act", {"do": f"tick the {NAMES[n]} box"}, f"{BIG_PAGE}\n{' '.join(NAMES[: n + 1])}")
    ),
    "readings of a sensor": lambda: times(
        15,
        lambda n: Step(
            "read",
            {},
            {"bar": rng.randrange(99), "litres": rng.randrange(999), "heat": rng.randrange(99)},
        ),
    ),
    "a wizard in a large frame": lambda: laps(
        15, lambda n: [Step("click", {}, "ok"), Step("look", {}, PAGE + prose(1))]
    ),
    "a form filled by a tool that shows the page": lambda: times(14, lambda n: Step("fill", {"field": n}, form(n + 1))),
    "screenshots": lambda: times(
        12, lambda n: Step("shot", {}, {"note": PAGE[:500], "png": base64.b64encode(rng.randbytes(6000)).decode()})
    ),
    "five looks at a screen that is not recorded": lambda: [Step("look", {}, "[image: 800x600]")] * 5,
    "four reads of a secret that is hidden": lambda: [Step("secret", {"name": "db"}, "[REDACTED]")] * 4,
    "digests that stand for results": lambda: times(
        40, lambda n: Step("poll_once", {}, f"sha256:{rng.getrandbits(256):064x}")
    ),
    "short digests that stand for results": lambda: times(
        40, lambda n: Step("read", {}, f"{rng.getrandbits(128):032x}")
    ),
    "five workers started in one turn, in the same way": lambda: [
        times(5, lambda n: Step("start", {"size": "small"}, {"id": fresh_id()}))
    ],
    "one call many times in one turn": lambda: [[Step("roll", {}, "The die shows a four")] * 6],
    "a difference deep in a huge result": lambda: times(8, lambda n: Step("dump", {}, f"{PAGE * 50}{n}{PAGE * 50}")),
}

HEALTHY = built(CONSTANT_REPLY, KEYS, CHECKS, SEARCHES, FAILURES, POLLS, STATEFUL)
