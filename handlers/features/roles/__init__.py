"""The roles beside planning, coding and reviewing: research, challenge, browser QA, triage and writing issues."""
