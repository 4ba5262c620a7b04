"""The map-based agent: nano's encoder finds the goal, and an occupancy map, frontiers and a planner do the rest."""
