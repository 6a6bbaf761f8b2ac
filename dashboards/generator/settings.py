"""What an installation may want to change, each with the reason for its default."""

# Where the people who get an alert can read docs/alerts.md and open Grafana.
RUNBOOK_URL = "https://example.com/otel-loop-guard/docs/alerts.md"
GRAFANA_URL = "http://localhost:3000"

# The Prometheus jobs that scrape `serve`, or the Collector that exposes the guard's metrics. A regular expression.
SCRAPE_JOBS = "loop-guard.*"

# A counter with no sample for this long before a window counts as new in that window. It must outlast a scrape outage.
NEW_SERIES_AFTER = "1h"

# Where a window is a few minutes, the hold is longer. One burst then leaves the window before the alert can fire, so
# only a condition that keeps renewing itself reaches a person.

# Wasted calls over tool calls. At the floor, one short loop in a window does not exceed the warning level.
STAGNATION_TIERS = {"warning": 0.1, "critical": 0.3}
STAGNATION_MIN_CALLS = 30
STAGNATION_WINDOW = "5m"
STAGNATION_HOLD = "10m"
# A poller wastes most of its calls and still finishes its work. So `critical` also needs this share of the agent's
# runs, of at least so many, to end in their loop.
STAGNATION_FAILED_RUNS = 0.1
STAGNATION_MIN_RUNS = 5

# Runs that looped over runs that ended. Runs are scarcer than calls, so the window is wider.
# `critical` counts only the runs that ended in their loop.
LOOPING_RUNS_TIERS = {"warning": 0.1, "critical": 0.3}
LOOPING_RUNS_MIN_RUNS = 20
LOOPING_RUNS_WINDOW = "15m"
LOOPING_RUNS_HOLD = "20m"

# A crashed run's loop stays open until the idle timeout, so age is not enough: calls must still be wasted.
# The window spans a few of the SDK's 60-second metric exports.
STUCK_SECONDS = 300
STUCK_WINDOW = "3m"
STUCK_HOLD = "2m"

# What one agent may waste in a window: 6 million tokens, or 24 US dollars, an hour. A run with a prompt of 20,000
# tokens and a turn every 10 seconds exceeds it. A poller with 3,000 and a turn every 5 seconds does not.
RUNAWAY_TOKENS = 500_000
RUNAWAY_DOLLARS = 2
RUNAWAY_WINDOW = "5m"
RUNAWAY_HOLD = "6m"
RUNAWAY_LOOP_SECONDS = 120

# The share of runs that looped, by window. The long ones serve agents that seldom run, and one clean run clears them.
# An agent that loops in a tenth of its runs has three in a row about once in a thousand.
ALWAYS_LOOPING_SHARES = {"1h": 0.8, "1d": 0.99, "7d": 0.99}
ALWAYS_LOOPING_MIN_RUNS = 3
ALWAYS_LOOPING_HOLD = "10m"

# The newest release's share of looping runs in the window must exceed its predecessor's over the history, both by the
# factor and by the margin. The factor alone would make much of 1% against 3%. Fewer runs than this prove nothing.
RELEASE_FACTOR = 2
RELEASE_MARGIN = 0.25
RELEASE_MIN_RUNS = 20
RELEASE_WINDOW = "30m"
RELEASE_HISTORY = "1d"
RELEASE_HOLD = "6m"

# Those two alerts read days of samples, so they are evaluated less often. Prometheus needs it under 5 minutes.
HISTORY_INTERVAL = "2m"

# Somebody chose the budget, so one breach is worth a ticket. The window is how long the alert stays up.
BUDGET_WINDOW = "15m"

# Blindness is a matter of set-up, so these are slow, and sure.
BLIND_WINDOW = "15m"
BLIND_HOLD = "30m"
BLIND_MIN_SPANS = 100
BLIND_MIN_AGENT_SPANS = 10
BLIND_MIN_CALLS = 30
BLIND_MIN_RUNS = 10
BLIND_SHARE_WITHOUT_CONTENT = 0.5
# A busy service may go a night without an agent calling a tool.
NO_TOOL_CALLS_WINDOW = "1d"

# Long enough for a restart or a rolling deployment.
DOWN_HOLD = "5m"
ABSENT_HOLD = "15m"

# Evictions and errors.
FAULT_WINDOW = "5m"
FAULT_HOLD = "10m"
OVERFLOW_HOLD = "5m"
# A config that `serve` could not reload counts once. The window is how long the alert stays up.
BAD_CONFIG_WINDOW = "1h"
