"""What the commands share."""

import re
import sys
from collections.abc import Callable, Sequence
from typing import Any

import yaml

from imagenav_gym.errors import ImageNavError


class NumberLoader(yaml.SafeLoader):
    """Reads numbers as people mean them. To YAML 1.1, `9e-5` is a string, `010` is 8 and `1:30` is 90."""

    def construct_decimal(self, node: yaml.ScalarNode) -> int | str:
        return int(node.value) if re.fullmatch(r"[-+]?\d+(_\d+)*", node.value) else node.value


NumberLoader.add_constructor("tag:yaml.org,2002:int", NumberLoader.construct_decimal)
NumberLoader.add_implicit_resolver("tag:yaml.org,2002:int", re.compile(r"[-+]?\d+$"), "+-0123456789")
NumberLoader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?\d[\d_]*\.?\d*[eE][-+]?\d+$"), "+-0123456789"
)


def run(main: Callable[[], object]) -> None:
    """Run a command. A user's mistake ends it with one line and no traceback."""
    try:
        main()
    except ImageNavError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        if error.filename is None:
            raise
        sys.exit(f"error: Cannot use {error.filename}: {error.strerror}.")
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
            options[key] = yaml.load(value, NumberLoader)
        except (yaml.YAMLError, ValueError) as error:
            raise ImageNavError(f"Cannot read the value in {pair!r}: check its brackets and quotes.") from error
    return options
