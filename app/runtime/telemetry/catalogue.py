"""The service's metrics. `autodev_node_*` are one process's. Every node reports the same value for the others."""

from autodev.app.core.metrics import FROM_PLUGINS, QUICK, WAITS, Metric
from autodev.app.core.task import State
from autodev.app.github import usage
from autodev.app.store import totals
from autodev.app.store.jobs import JobKind

LIVE = [state for state in State if state.live]
QUEUE_STATUSES = ("due", "retrying", "held", "dead")
_AGENT = {"agent": FROM_PLUGINS}

WEBHOOKS = Metric(
    "autodev_node_webhooks_total",
    "counter",
    "Deliveries, by what became of them.",
    {"source": FROM_PLUGINS, "outcome": ("stored", "duplicate", "ignored", "rejected", "limited", "failed")},
)
STORING = Metric("autodev_node_webhook_store_seconds", "histogram", "Time to store a delivery.", buckets=QUICK)
JOBS = Metric(
    "autodev_node_jobs_total",
    "counter",
    "Runs of queued jobs.",
    {"kind": list(JobKind), "outcome": ("done", "postponed", "interrupted", "failed")},
)
CHECKOUTS = Metric("autodev_node_checkouts", "gauge", "Checkouts on this node's disk.")
DATABASE_UP = Metric("autodev_node_database_up", "gauge", "Whether the database answered this scrape.")

OF_A_NODE = (WEBHOOKS, STORING, JOBS, *usage.METRICS, CHECKOUTS, DATABASE_UP)

QUEUE = Metric("autodev_queue_items", "gauge", "Queued work. Running jobs are due.", {"status": QUEUE_STATUSES})
QUEUE_AGE = Metric("autodev_queue_oldest_seconds", "gauge", "How long the oldest due item has been due.")
TASKS = Metric("autodev_tasks", "gauge", "Live tasks.", {"state": LIVE})
STARTS = Metric("autodev_task_starts_total", "counter", "Tasks started or retried.")
MOVES = Metric("autodev_task_moves_total", "counter", "Moves of tasks into a state.", {"state": list(State)})
IN_STATE = Metric(
    "autodev_task_state_seconds", "histogram", "Time that tasks spent in a state.", {"state": LIVE}, WAITS
)
HAND_OVER = Metric(
    "autodev_hand_over_seconds", "histogram", "From a task's start to its first wait for a review.", buckets=WAITS
)
AGENTS = Metric("autodev_agents_running", "gauge", "Agents at work.")
SILENCE = Metric("autodev_agent_silence_seconds", "gauge", "Longest time since a running agent called its model.")
TIME_OUTS = Metric("autodev_agent_time_out_ratio", "gauge", "Share of the last hour's agent runs that timed out.")
FAILURES = Metric("autodev_agent_failure_ratio", "gauge", "Share of the last hour's agent runs that failed.")
AGENT_RUNS = Metric(
    "autodev_agent_runs_total", "counter", "Agent runs.", _AGENT | {"ending": ("COMPLETED", "FAILED", "TIMED_OUT")}
)
TURNS = Metric("autodev_agent_turns_total", "counter", "Turns of the agent runs that have ended.", _AGENT)
AGENT_SECONDS = Metric("autodev_agent_seconds_total", "counter", "Time of the agent runs that have ended.", _AGENT)

OF_THE_DATABASE = (
    *(QUEUE, QUEUE_AGE, TASKS, STARTS, MOVES, IN_STATE, HAND_OVER),
    *(AGENTS, SILENCE, TIME_OUTS, FAILURES, AGENT_RUNS, TURNS, AGENT_SECONDS, totals.TOKENS, totals.COST),
)
