"""What tells the tasks apart, beside their episodes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Task:
    name: str
    actions: int  # the first so many of `Action`
    protocol: str  # the preset, unless the data has its own
    instance_goals: bool


IMAGENAV = Task("ImageNav", 4, "debit", instance_goals=False)
INSTANCE_IMAGENAV = Task("InstanceImageNav", 6, "instance-v3", instance_goals=True)
TASKS = {task.name: task for task in (IMAGENAV, INSTANCE_IMAGENAV)}


@dataclass(frozen=True)
class TeamTask:
    name: str
    protocol: str  # the preset


LOCALIZATION = TeamTask("RelativeLocalization", "covisnet")
FORMATION = TeamTask("Formation", "formation")
TEAM_TASKS = {task.name: task for task in (LOCALIZATION, FORMATION)}
