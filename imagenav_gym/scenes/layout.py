"""The memory layout of a compiled scene, shared by the code that writes it and the kernels that read it.

A scene is one array of 32-bit words, so that it is one file to map and one tensor to upload. It starts with a
header of `WIDE` words, whose entry `s` is where section `s` begins and whose entry `s + 1` is where it ends.
A triangle's *slot* is its leaf × `WIDE` + its place in that leaf.
"""

WIDE = 16  # children of a node, and triangles of a leaf: one is tested in each lane of a vector

# Sections
NODES = 0  # (nodes, 7, WIDE): the children's lower x y z, upper x y z, and link
LEAVES = 1  # (leaves, 9, WIDE): x y z of the three corners; unused slots are degenerate
SURFACES = 2  # (slots, 16): u v of corner 0 and of both edges, the gradients of u and v, three colours, the texture
INSTANCES = 3  # (slots,)
LEVELS = 4  # (textures, MIP_LEVELS, 8): first texel, width, height of a mip level and of the next; flags; unused
TEXELS = 5  # every mip level in bands, with a border of one texel that holds what the wrap mode puts there
SLOTS = 6  # (triangles,): the slot of each triangle, in the order that they were given

NODE_WORDS = 7 * WIDE
LINK_ROW = 6  # a link is a node's index, or -1 - a leaf's
MAX_DEPTH = 16  # levels of nodes
LEAF_WORDS = 9 * WIDE
MIP_LEVELS = 16  # the last level repeats to fill these
# A level is cut into upright bands, so that texels above one another lie close in memory. Each band has one column
# more, a copy of the next band's first.
BAND_BITS = 4
BAND = 1 << BAND_BITS

# A texture's flags
CLAMP_U = 1
CLAMP_V = 2
NEAREST = 4
