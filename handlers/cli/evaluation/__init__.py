"""Measuring the agents on cases with known answers: `autodev eval` and `autodev backtest`."""
