"""What the commands share."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import yaml

from imagenav_gym.errors import ImageNavError


def run(main: Callable[[], object]) -> None:
    """Run a command. A user's mistake ends it with one line and no traceback."""
    try:
        main()
    except ImageNavError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def parse_pairs(pairs: Sequence[str]) -> dict[str, Any]:
    """`key:value` arguments, as in RL Zoo, with values read as YAML: `max_steps:500`, `scenes:[7,8]`, `split:val`."""
    options = {}
    for pair in pairs:
        key, _, value = pair.partition(":")
        if not key.isidentifier() or not value:
            raise ImageNavError(f"Cannot read the option {pair!r}: write it as key:value, for example split:val.")
        try:
            options[key] = yaml.safe_load(value)
        except yaml.YAMLError as error:
            raise ImageNavError(f"Cannot read the value in {pair!r}: check its brackets and quotes.") from error
    return options
