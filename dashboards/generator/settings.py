"""What an installation may want to change, each with the reason for its default."""

# Where the people who get an alert can read docs/alerts.md and open Grafana.
RUNBOOK_URL = "https://example.com/otel-loop-guard/docs/alerts.md"
GRAFANA_URL = "http://localhost:3000"

# The Prometheus jobs that scrape `serve`, or the Collector that exposes the guard's metrics. A regular expression.
SCRAPE_JOBS = "loop-guard.*"

# A counter with no sample for this long before a window counts as new in that window. It must outlast a scrape outage.
NEW_SERIES_AFTER = "1h"

# Where an alert has a window and a hold, the hold is the longer. One burst then leaves the window before the alert
# can fire, so only a condition that keeps renewing itself reaches a person.

# Wasted calls over tool calls. At the floor, one short loop in a window does not exceed the warning level.
STAGNATION_TIERS = {"warning": 0.1, "critical": 0.3}
STAGNATION_MIN_CALLS = 30
STAGNATION_WINDOW = "5m"
STAGNATION_HOLD = "10m"

# Runs that looped over runs that ended. Runs are scarcer than calls, so the window is wider.
LOOPING_RUNS_TIERS = {"warning": 0.1, "critical": 0.3}
LOOPING_RUNS_MIN_RUNS = 20
LOOPING_RUNS_WINDOW = "15m"
LOOPING_RUNS_HOLD = "20m"

# A crashed run's loop stays open until the idle timeout, so age is not enough: calls must still be wasted.
# The window spans a few of the SDK's 60-second metric exports.
STUCK_SECONDS = 300
STUCK_WINDOW = "3m"
STUCK_HOLD = "2m"

# Somebody chose the budget, so one breach is worth a ticket. The window is how long the alert stays up.
BUDGET_WINDOW = "15m"

# Blindness is a matter of set-up, so these are slow, and sure.
BLIND_WINDOW = "15m"
BLIND_HOLD = "30m"
BLIND_MIN_SPANS = 100
BLIND_MIN_CALLS = 30
BLIND_SHARE_WITHOUT_CONTENT = 0.5
# A busy service may go a night without an agent calling a tool.
NO_TOOL_CALLS_WINDOW = "1d"

# Long enough for a restart or a rolling deployment.
DOWN_HOLD = "5m"
ABSENT_HOLD = "15m"

# Evictions and errors.
FAULT_WINDOW = "5m"
FAULT_HOLD = "10m"
