"""Navigation meshes: Habitat's `.navmesh` files, its queries and motion rule, and a builder by Recast's rules."""

from imagenav_gym.navigation.body import step_body
from imagenav_gym.navigation.follower import can_reach, next_action
from imagenav_gym.navigation.navmesh import NavMesh
from imagenav_gym.navigation.targets import Targets

__all__ = ["NavMesh", "Targets", "can_reach", "next_action", "step_body"]
