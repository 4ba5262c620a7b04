"""The one kind of error that a user's mistake raises."""


class ImageNavError(ValueError):
    """A bad file, option or call. The message names it and gives the remedy; commands print it without a traceback."""
