"""The one kind of error that a user's mistake raises."""

import difflib
from collections.abc import Collection, Iterable


class ImageNavError(ValueError):
    """A bad file, option or call. The message names it and gives the remedy; commands print it without a traceback."""


def check_options(names: Iterable[str], known: Collection[str]) -> None:
    """Refuse a name that is not known, and suggest the nearest that is."""
    for name in names:
        if name not in known:
            nearest = difflib.get_close_matches(str(name), known, n=1)
            remedy = f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(sorted(known))}."
            raise ImageNavError(f"Unknown option {name!r}. {remedy}")
