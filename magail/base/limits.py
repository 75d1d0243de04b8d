"""The bounds on input, each far above real use. docs/limits.md has the same table."""

from magail.base.errors import InputError

# Files
FILE_BYTES = 4 << 30  # of a file, and of what an archive unpacks to
MOTION_BYTES = 256 << 20
MJCF_BYTES = 16 << 20
CONFIG_BYTES = 1 << 20
CONFIG_VALUES = 100_000  # in a config, with its aliases written out
NESTING = 32  # levels of a config

# Arrays and tables
VALUES = 1_000_000_000  # numbers in one array or table
BYTES_A_VALUE = 12  # of memory, while it is read and checked
LINE_CHARACTERS = 1 << 20
CELL_CHARACTERS = 1000
SCENE_ROWS = 5_000_000

# Clips and bodies
JOINTS = 1000
JOINT_DEPTH = 100  # joints between the root and a leaf
FRAMES = 500_000
JOINT_FRAMES = 30_000_000  # joints times frames
CLIP_SECONDS = 3600.0
FRAME_RATES = (1.0, 10_000.0)  # the least and the most, in Hz
PHYSICS_RATE = 30_000  # Hz

# Options
ENVS = 1 << 18
ROLLOUT_STEPS = 1 << 20
BATCH = 1 << 24
REPLAY = 1 << 27
LAYER_WIDTH = 1 << 14
LAYERS = 32
THREADS = 1024
EPISODES = 1_000_000
CONTACTS = 4096
EPOCHS = 10_000
SWEEP_RUNS = 10_000


def check(name: object, count: float, limit: float, what: str, remedy: str = "Split it.") -> None:
    """Refuse the input `name` if it has more than `limit` of `what`, such as "bytes"."""
    if count > limit:
        raise InputError(
            f"{name} has {count:,.0f} {what}, past the limit of {limit:,.0f}. {remedy}"
        )
