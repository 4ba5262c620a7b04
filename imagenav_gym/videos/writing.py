"""From frames to an MP4 or GIF file, through ffmpeg. Frames stream, so a long video takes no more memory."""

import contextlib
import itertools
import os
import subprocess
from collections.abc import Iterable
from pathlib import Path

import imageio_ffmpeg
import numpy as np

from imagenav_gym.errors import ImageNavError
from imagenav_gym.files import replacing

# Browsers play only 4:2:0 colour, which needs even sides.
MP4 = "-vf pad=ceil(iw/2)*2:ceil(ih/2)*2 -c:v libx264 -preset veryfast -crf 20 -pix_fmt yuv420p -movflags +faststart"
LOSSLESS = "-c:v libx264rgb -qp 0 -preset ultrafast"
MOST_FPS = 50  # A GIF counts hundredths of a second, and browsers slow down a frame that has only one.


def write_video(path: str | os.PathLike[str], frames: Iterable[np.ndarray], fps: float = 10) -> None:
    """Write (H, W, 3) uint8 frames of one size to a .mp4 or .gif, which is replaced only if all goes well."""
    suffix = Path(path).suffix.lower()
    if suffix not in (".mp4", ".gif"):
        raise ImageNavError(f"Cannot write the video {path}: its name must end in .mp4 or .gif.")
    if not 0.1 <= fps <= MOST_FPS:
        raise ImageNavError(f"A video must have from 0.1 to {MOST_FPS} frames a second, not {fps}.")
    with replacing(path) as partial:
        # ffmpeg reads `%` and `:` in a name, so it works under names of ours.
        folder = partial.parent / "ffmpeg"
        folder.mkdir()
        if suffix == ".mp4":
            _encode(folder, frames, fps, f"{MP4} video.mp4")
        else:
            # One palette for the whole video and no dithering, so what does not move is stored once.
            _encode(folder, frames, fps, f"{LOSSLESS} frames.nut")
            _ffmpeg(folder, "-i frames.nut -vf palettegen palette.png")
            _ffmpeg(folder, "-i frames.nut -i palette.png -lavfi paletteuse=dither=none video.gif")
        (folder / f"video{suffix}").rename(partial)


def _encode(folder: Path, frames: Iterable[np.ndarray], fps: float, output: str) -> None:
    frames = iter(frames)
    if (first := next(frames, None)) is None:
        raise ImageNavError("A video needs frames. An environment gives them only with render_mode='rgb_array'.")
    height, width = np.shape(first)[:2]

    def pixels(frame: np.ndarray) -> bytes:
        if (frame := np.asarray(frame)).shape != (height, width, 3) or frame.dtype != np.uint8:
            raise ImageNavError(f"Every frame must be {height, width, 3} uint8, not {frame.shape} {frame.dtype}.")
        return frame.tobytes()

    source = f"-f rawvideo -pix_fmt rgb24 -s {width}x{height} -r {fps} -i -"
    _ffmpeg(folder, f"{source} {output}", map(pixels, itertools.chain([first], frames)))


def _ffmpeg(folder: Path, arguments: str, chunks: Iterable[bytes] = ()) -> None:
    """Raises `OSError` if it fails, which imageio's writers do not notice once the last frame is sent."""
    command = [imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error", "-xerror", *arguments.split()]
    with subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdin
        with contextlib.suppress(BrokenPipeError):  # ffmpeg has stopped, and says why
            for chunk in chunks:
                process.stdin.write(chunk)
        complaint = process.communicate()[1].decode(errors="replace").partition("\n")[0]
    if process.returncode:
        raise OSError(f"ffmpeg ended with status {process.returncode} {complaint}".strip())
