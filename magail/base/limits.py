"""The bounds on input, each far above real use. docs/limits.md has the same table."""

from magail.base.errors import InputError

FILE_BYTES = 4 << 30  # of a file, and of what an archive unpacks to
VALUES = 1_000_000_000  # numbers in one array or table
BYTES_A_VALUE = 12  # of memory, while it is read and checked
MOTION_BYTES = 256 << 20
MJCF_BYTES = 16 << 20
CONFIG_BYTES = 1 << 20
CONFIG_VALUES, NESTING = 100_000, 32  # of a config, with its aliases written out
LINE_CHARACTERS, CELL_CHARACTERS = 1 << 20, 1000  # of a table
JOINTS, JOINT_DEPTH, FRAMES, JOINT_FRAMES = 1000, 100, 500_000, 30_000_000
CLIP_SECONDS, FRAME_RATES = 3600.0, (1.0, 10_000.0)
PHYSICS_RATE = 30_000
ENVS, ROLLOUT_STEPS, BATCH, REPLAY = 1 << 18, 1 << 20, 1 << 24, 1 << 27
LAYER_WIDTH, LAYERS, THREADS, EPISODES, CONTACTS = 1 << 14, 32, 1024, 1_000_000, 4096
SCENE_ROWS = 5_000_000
EPOCHS = SWEEP_RUNS = 10_000


def check(name: object, count: float, limit: float, what: str, remedy: str = "Split it.") -> None:
    if count > limit:
        raise InputError(
            f"{name} has {count:,.0f} {what}, past the limit of {limit:,.0f}. {remedy}"
        )
