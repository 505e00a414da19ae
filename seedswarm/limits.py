"""Every limit, with its reason. Units are in the names."""

# A walsh code has 16 bits, and one of them is the sign.
MAX_DIRECTIONS = 1 << 15
# A winner is one byte.
MAX_CHILDREN = 256
# Settings from a coordinator must not make a node allocate without bound.
MAX_PARAMETERS = 1 << 31
MAX_SAMPLES = 1 << 14
MAX_UNITS = 1 << 17
# Training samples lie below this, so every seeding API takes them and larger seeds stay unseen.
SAMPLE_RANGE = 1 << 31
# A basis is one 32-bit word of the generator's counter.
MAX_GENERATIONS = (1 << 32) - 1

# Step sizes stay within these, so that no float32 parameter can overflow.
MIN_STEP_SIZE = 2.0**-60
MAX_STEP_SIZE = 2.0**60
# Stored values below this become zero, so that it never matters whether a process flushes subnormals.
TINY = 2.0**-100
# Keeps the sum of totals times gaussian noise within 64 bits.
MAX_TOTAL = 1 << 40

# Rounds in a row without one finite loss, each reaching further than the last, before a run gives up.
MAX_FAILED_ROUNDS = 6
# Candidates that are written at once for an objective's `losses`.
BATCH_BYTES = 8 << 20

MAX_RUN_FILE_BYTES = 1 << 20
MAX_GENESIS_BYTES = 1 << 16
MAX_MODEL_BYTES = 1 << 31
