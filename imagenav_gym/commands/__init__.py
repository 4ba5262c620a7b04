"""The commands of `python -m imagenav_gym`, one module each."""
