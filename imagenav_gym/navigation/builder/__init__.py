"""Recast's pipeline with Habitat's settings: voxels, floors, regions, contours, polygons, detail, tile.

The stages follow Recast's order and float32 rounding, because Habitat's distances depend on the very polygons. Work per
voxel is compiled; work per polygon is plain Python, which is quick enough and costs no compilation.
"""

from imagenav_gym.navigation.builder.assembly import build_tile

__all__ = ["build_tile"]
