"""`python -m zoo.leaderboard`: boards of results, printed and written as Markdown, CSV and one HTML page."""
