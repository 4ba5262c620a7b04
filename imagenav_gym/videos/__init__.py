"""Videos: writing MP4 and GIF files, laying out a frame, and filming an episode."""

from imagenav_gym.videos.writing import write_video

__all__ = ["write_video"]
