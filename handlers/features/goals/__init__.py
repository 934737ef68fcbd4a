"""Goals: on a schedule, the director proposes work towards them, and code admits a little of it."""
