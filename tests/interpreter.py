"""A pytest plugin that runs the cuda back end in Triton's interpreter: `pytest -p tests.interpreter -k cuda`."""

import os

os.environ["TRITON_INTERPRET"] = "1"  # Triton reads it when it is imported

from triton.runtime.interpreter import InterpretedFunction

_patch_and_call, _called = InterpretedFunction.__call__, set()


def _call(function, *args, **kwargs):
    """The interpreter patches Triton's language at each call in a kernel: most of its time. Once is enough."""
    if function in _called:
        return function.rewrite()(*args, **kwargs)
    _called.add(function)
    return _patch_and_call(function, *args, **kwargs)


InterpretedFunction.__call__ = _call
