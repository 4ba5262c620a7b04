"""Generated homes: the data set that needs no download."""

from imagenav_gym.houses.house import GOAL_CATEGORIES, SPLITS, House, HouseObject, Room, generate_house

__all__ = ["GOAL_CATEGORIES", "SPLITS", "House", "HouseObject", "Room", "generate_house"]
