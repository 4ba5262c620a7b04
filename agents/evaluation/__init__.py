"""Scoring an agent: choosing episodes, playing them, and the result file."""
