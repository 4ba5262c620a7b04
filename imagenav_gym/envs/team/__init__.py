"""The multi-robot tasks: relative localization, and driving in formation."""
