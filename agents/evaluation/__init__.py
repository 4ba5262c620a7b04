"""Scoring an agent: choosing episodes, playing them, the result file, its statistics, and checking it."""
