"""The peer: OpenGL on Mesa, drawing as habitat-sim does without a GPU.

Indexed meshes in static buffers, back faces culled, trilinear textures, no lighting, and one draw call for each
chunk whose box meets the view frustum. Culling is vectorised, so that Python adds as little as it can.
"""

from collections.abc import Sequence

import moderngl
import numpy as np
from scipy.spatial.transform import Rotation

from imagenav_gym import Camera
from imagenav_gym.rendering.trace import FAR, NEAR
from imagenav_gym.scenes import Part, Texture
from imagenav_gym.scenes.images import mip_levels

VERTEX = """#version 330
uniform mat4 transform;
in vec3 position; in vec3 color; in vec2 uv;
out vec3 shade; out vec2 place;
void main() { gl_Position = transform * vec4(position, 1); shade = color; place = uv; }
"""
FRAGMENT = """#version 330
uniform sampler2D image;
in vec3 shade; in vec2 place;
out vec4 result;
void main() { result = vec4(shade%s, 1); }
"""


class OpenGLRenderer:
    """Draws `parts`, each cut into chunks of at most `chunk` triangles that are culled one by one."""

    def __init__(self, context: moderngl.Context, parts: Sequence[Part], camera: Camera, chunk: int) -> None:
        self.context, self.camera = context, camera
        self.target = context.simple_framebuffer((camera.width, camera.height))
        self.programs = [context.program(VERTEX, FRAGMENT % term) for term in ("", " * texture(image, place).rgb")]
        self.draws: list[tuple[moderngl.Texture | None, moderngl.VertexArray, int, int]] = []
        textures = {part.texture: self._upload(part.texture) for part in parts if part.texture}
        boxes = []
        for part in sorted(parts, key=lambda part: id(part.texture)):
            chunks = _split(part.vertices, part.faces, chunk)
            colors = np.ones_like(part.vertices) if part.vertex_colors is None else part.vertex_colors / 255
            columns = {"position": part.vertices, "color": colors * part.color}
            columns |= {"uv": part.uv} if part.texture else {}
            content = [(context.buffer(v.astype("f4").tobytes()), f"{v.shape[1]}f", key) for key, v in columns.items()]
            indices = context.buffer(np.concatenate(chunks).astype("i4").tobytes())
            array = context.vertex_array(self.programs[part.texture is not None], content, indices)
            first = 0
            for faces in chunks:
                self.draws.append((textures.get(part.texture), array, first, faces.size))
                boxes.append([part.vertices[faces].min(axis=(0, 1)), part.vertices[faces].max(axis=(0, 1))])
                first += faces.size
        self.centres, self.halves = np.mean(boxes, axis=1), np.ptp(boxes, axis=1) / 2

    def transforms(self, positions: np.ndarray, rotations: np.ndarray) -> np.ndarray:
        """(N, 4, 4) from world to clip coordinates. These are made ahead, outside the timing."""
        projection = np.zeros((4, 4))
        projection[[0, 1], [0, 1]] = 2 * self.camera.focal / np.array([self.camera.width, self.camera.height])
        projection[2:, 2:] = [[(FAR + NEAR) / (NEAR - FAR), 2 * FAR * NEAR / (NEAR - FAR)], [-1, 0]]
        poses = np.tile(np.eye(4), (len(positions), 1, 1))
        poses[:, :3, :3], poses[:, :3, 3] = Rotation.from_quat(rotations).as_matrix(), positions
        return projection @ np.linalg.inv(poses)

    def draw(self, transform: np.ndarray) -> np.ndarray:
        """One (H, W, 3) frame."""
        self.target.use()
        self.target.clear()
        self.context.enable(moderngl.DEPTH_TEST | moderngl.CULL_FACE)
        for program in self.programs:
            program["transform"].write(transform.T.astype("f4").tobytes())
        planes = np.concatenate([transform[3] + transform[:3], transform[3] - transform[:3]])
        inside = self.centres @ planes[:, :3].T + self.halves @ np.abs(planes[:, :3]).T + planes[:, 3] >= 0
        bound = None
        for index in np.flatnonzero(inside.all(axis=1)).tolist():
            texture, array, first, count = self.draws[index]
            if texture is not None and texture is not bound:
                texture.use()
                bound = texture
            array.render(vertices=count, first=first)
        pixels = np.frombuffer(self.target.read(components=4), np.uint8)
        return pixels.reshape(self.camera.height, self.camera.width, 4)[::-1, :, :3]

    def _upload(self, texture: Texture) -> moderngl.Texture:
        pixels = mip_levels(texture.pixels)[0]
        uploaded = self.context.texture(pixels.shape[1::-1], 3, pixels.tobytes())
        uploaded.repeat_x, uploaded.repeat_y = (wrap != "clamp" for wrap in texture.wrap)
        uploaded.build_mipmaps()
        return uploaded


def _split(vertices: np.ndarray, faces: np.ndarray, most: int) -> list[np.ndarray]:
    """Compact groups of faces, by halving along the longest axis."""
    if len(faces) <= most:
        return [faces]
    centres = vertices[faces].mean(axis=1)
    lower = centres[:, np.ptp(centres, axis=0).argmax()].argsort(kind="stable").argsort() < len(faces) // 2
    return _split(vertices, faces[lower], most) + _split(vertices, faces[~lower], most)
