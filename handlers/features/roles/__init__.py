"""The roles beyond planning, coding and reviewing: research, challenge, browser QA, triage, issues and answers."""
