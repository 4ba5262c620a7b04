"""Everything that learns or acts. Names are imported on first use, so agents without a network never load torch."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agents.covisnet.extractor import CoViSNetExtractor
    from agents.debit.extractor import DEBiTExtractor
    from agents.layers.policy import GRUPolicy
    from agents.loading import load_agent, load_encoder, load_robot
    from agents.training.ppo import CachedRecurrentPPO
    from agents.training.vec_env import make_vec_env

__all__ = [
    "CachedRecurrentPPO",
    "CoViSNetExtractor",
    "DEBiTExtractor",
    "GRUPolicy",
    "load_agent",
    "load_encoder",
    "load_robot",
    "make_vec_env",
]

_MODULES = {
    "CachedRecurrentPPO": "agents.training.ppo",
    "CoViSNetExtractor": "agents.covisnet.extractor",
    "DEBiTExtractor": "agents.debit.extractor",
    "GRUPolicy": "agents.layers.policy",
    "load_agent": "agents.loading",
    "load_encoder": "agents.loading",
    "load_robot": "agents.loading",
    "make_vec_env": "agents.training.vec_env",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name]), name)
