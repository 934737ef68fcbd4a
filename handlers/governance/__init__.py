"""Governing the agents: money, risk, approval and the record of past work."""
