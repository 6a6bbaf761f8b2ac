"""Every number that `balanced` depends on, other than its options, with the reason for it."""

# How many repeats of a kind count as much as one exact repeat. The rows of `table.py` each name one of these.
# The comments give the attempt at which a loop is flagged, at a threshold of 3.

CERTAIN = 1.0
"""The 3rd: nothing differs."""
LIKELY = 1.5
"""The 4th: something differs, but it is noise."""
PLAUSIBLE = 2.0
"""The 5th: the agent reworded its call, which may yet work."""
DOUBTFUL = 2.5
"""The 6th: healthy runs do this a few times running, as when they retry a 503 or try five places for a file."""
CEILING = 3.0
"""The 7th: the results differ in ways that may be noise, such as a banner, but none of them is news."""
UNLIKELY = 6.0
"""The 13th: a short batch may do this from start to end."""
PATIENT = 12.0
"""The 25th: healthy runs do this often, as when they poll or work through a batch."""

# The drought

SECOND_LOOK = 0.5
"""What a turn adds if it repeats a call for the first time, as when an agent rereads a file to check it."""
THIRD_LOOK = 1.25
"""What it adds if it repeats that call again with nothing changed. Two calls that alternate loop in three laps."""
FAMILIAR = 0.375
"""What a turn adds if it repeats nothing exactly, yet brings no news. Eight such turns are a loop."""
GLANCE = 0.125
"""What a turn adds if it checks something after new work, or goes back to something from long ago."""
RELIEF = 0.5
"""News multiplies the drought by this. A stuck agent stumbles on something new now and then, so it is not reset."""
LOOP_IS_OVER = 1.5
"""A loop ends when news has brought the drought down to this. A short loop takes one piece of news, a long one two."""

# Waiting

IDLE_SECONDS = 60
"""A call that is repeated after this long was waited for. Shorter pauses may be a slow model that has no spans."""
TURN_SECONDS = 20
"""Each turn between two tries of a call may take this long without the gap counting as a wait."""
BLOCKED_SECONDS = 10
"""A call that succeeds after this long has waited for something, as a long poll does."""
BACKOFF = 1.2
"""A pause that is this much longer than the one before is backoff. Pauses that grow by a fixed step reach it too."""
SHORTEST_PAUSE = 0.45
"""Backoff commonly starts at half a second. Anything shorter is the framework's own overhead."""
SECONDS_PER_WAIT = 18
"""Time is not always known, so each wait counts for at least this long: 100 calls reach the default `max_wait`."""
SCHEDULE_SECONDS = 59.5
"""Requests that start this far apart are on a schedule. One that runs each minute may start a little early."""
LONGEST_RETRY_SECONDS = 4500
"""A queue may wait an hour before it retries a job, and the job itself takes some time."""

# Likeness

SENTENCE = 80
"""A result of up to this many bytes is too short to answer a question."""
BRIEF = 320
"""A result of up to this many bytes is a status or a receipt. Arguments of more bytes hand in a document."""
LONGEST_RECEIPT = 1000
"""Harnesses wrap even "ok" in a few sentences, but not in more bytes than this."""
SHORTEST_REASON = 12
"""An error with no more letters than this, such as "Not found", does not say why the call failed."""
SAME_ANSWER = 0.75
"""Two results that share this much of their text are one answer."""
RELATED = 0.5
"""Two attempts that share this many of their words are about the same thing."""
FEW_WORDS = 3
"""A rewording adds no more new words than this, and a sentence has more."""
STEADY = 3
"""A long result has to change in one direction this many times to show progress. Twice is often chance."""
SERIAL_NUMBER = 100
"""A number that rises by exactly one with each call is an id if it is this high. Work is counted from near zero."""

# Bounds on time and memory

CLOSE_LOOK_BYTES = 16_384
"""Text is split into words or phrases for this far from each end. The middle is only digested."""
MARGIN_BYTES = 256
"""Times, ids and figures are read for this far from each end of a result, where headers and summaries are."""
LONGEST_PHRASE = 160
"""Longer stretches with no punctuation, such as an image, are cut up so that they count for more than one phrase."""
MOST_WORDS = 96
"""The sample of an attempt's words is large enough to show a changed line in a page of code."""
MOST_PHRASES = 48
"""The sample of a result's phrases tells a share to within about a tenth."""
MOST_FIGURES = 12
"""A status rarely has more numbers than this. A table does, and its numbers are compared as text."""
COMPARED_STEPS = 12
"""A step is compared with this many before it, which keeps a run to about 20 KB."""
MOST_WEIGHED = 3
"""Only this many other calls with the same answer are weighed. The latest ones include the scores of the earlier."""
WIDEST_WINDOW = 2000
"""However long the cycles that the options ask for, no more steps than this are kept to name them."""
LONGEST_CHAIN = 64
"""A finding lists no more repeats than about this, however high a threshold is set."""
REMEMBERED = 256
"""An exact repeat is known among this many earlier calls, at four bytes each."""
