"""Sizes past which input is refused. Each lies well above real use."""

EXPERIMENT_BYTES = 256 * 1024
EXPERIMENT_VALUES = 50_000
"""Values in an experiment file once its aliases are expanded."""
EXPERIMENT_DEPTH = 20
ARGUMENT_BYTES = 100_000
"""An experiment as JSON on a cluster. Linux passes at most 128 KiB in one argument."""
STAGES = 1_000
SETTING = 10**9
"""Any number in an experiment that has no lower limit of its own, such as a rung's steps."""
SMALLEST_SETTING = 1e-30
EPOCHS = 10**6
TRAINING_SECONDS = 10**8
BLOCKS = 1_000
"""In one group of a residual net."""
MEMBERS = 10_000
PROCESSES = 4_096
SWEEP_TRIALS = 10_000
KEEP_DAYS = 36_500
RUNG_PIXELS = 1_024
IMAGE_PIXELS = 128_000_000
IMAGE_SIDE = 200_000
ARCHIVE_EXPANSION = 200
"""How many times its own size an archive may unpack to, once past `ARCHIVE_ALLOWANCE`."""
ARCHIVE_ALLOWANCE = 256 * 2**20
