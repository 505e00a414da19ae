"""Every limit, with its reason. Units are in the names."""

# A walsh code has 16 bits, and one of them is the sign.
MAX_DIRECTIONS = 1 << 15
# The widest step: 32-bit coefficients for every direction, and a header.
MAX_STEP_BYTES = 4 * MAX_DIRECTIONS + 8
# A winner is one byte.
MAX_CHILDREN = 256
# `cma` keeps a square matrix over its coordinates, and their geometry must fit the genesis.
MAX_COORDINATES = 512
# The values of one choice. Each is tried before a search has converged.
MAX_CHOICES = 64
# `rank-one` noise's list of tensors must fit the genesis. Their scales keep a float32 step from overflowing.
MAX_TENSORS, MAX_TENSOR_SCALE = 2500, 1e9
# Candidates in one ranking. The longest step sets the length of a page.
MAX_RANKED = 8192
# The points that `cma` keeps for its descents, and the stencils around them in one round.
MAX_BASES, MAX_STENCILS = 32, 256
# A coordinate stays within this, so that no float32 parameter can overflow.
MAX_COORDINATE = 2.0**66
# Settings from a coordinator must not make a node allocate without bound.
MAX_PARAMETERS = 1 << 31
MAX_SAMPLES = 1 << 14
MAX_UNITS = 1 << 17
# One evaluation's residuals, which take 80 MB.
MAX_RESIDUALS = 10_000_000
# An anchor sends this many for the page, which is more than a chart has pixels across. They take 24 kB.
MAX_SHOWN_RESIDUALS = 2000
# An evaluation's projections of them: four for each coordinate.
MAX_PROJECTIONS = 4 * MAX_COORDINATES
# The numbers with which an objective scales its inputs must fit the genesis. That is two for each of 1,000 inputs.
MAX_SCALING_VALUES = 2048
# Training samples lie below this, so every seeding API takes them and larger seeds stay unseen.
SAMPLE_RANGE = 1 << 31
# The sample of an evaluation that is made only for a report.
REPORT_SAMPLE = SAMPLE_RANGE - 1
# A basis is one 32-bit word of the generator's counter.
MAX_GENERATIONS = (1 << 32) - 1

# Step sizes stay within these, so that no float32 parameter can overflow.
MIN_STEP_SIZE = 2.0**-60
MAX_STEP_SIZE = 2.0**60
# Stored values below this become zero, so that it never matters whether a process flushes subnormals.
TINY = 2.0**-100
# Sums of totals times noise wrap at 64 bits; with this, only a contrived chain gets there.
MAX_TOTAL = 1 << 40

# Rounds in a row without one finite loss, each reaching further than the last, before a run gives up.
MAX_FAILED_ROUNDS = 6
# Candidates that are written at once for an objective's `losses`.
BATCH_BYTES = 8 << 20

# The most parameters whose walsh codes are kept between candidates, at two bytes each. A larger model's loss
# takes far longer than making them again.
CACHED_CODES = 1 << 24

MAX_RUN_FILE_BYTES = 1 << 20
MAX_GENESIS_BYTES = 1 << 16
# An amendment holds a genesis and earlier stages' bounds, and must fit in a reply with the rest of its page.
MAX_AMENDMENT_BYTES = 1 << 18
# A profile has the bounds, if they take no more than so many numbers.
MAX_PROFILE_BYTES, MAX_OUTLINED_VALUES = 1 << 18, 6144
MAX_MODEL_BYTES = 1 << 31
# A kit's size is limited by the free disk, but empty files would not count against that.
MAX_KIT_FILES = 100_000
# A tab holds a kit's files in memory, once for its node and once for each worker.
MAX_TAB_KIT_BYTES = 200_000_000
# A tab is sent a start and bounds up to this size. A larger model has no download, and must make the same bits itself.
MAX_TAB_SPACE_BYTES = 2_000_000
# A run signs the digests of so many of the kits that its owner has packed last. Each takes 32 bytes of a Welcome.
MAX_SIGNED_KITS = 8

# History is sent and signed in pages of about this size, which take ten seconds on a modem.
PAGE_BYTES = 1 << 16
MAX_PAGE_RECORDS = 1024
# Updates that a node may leave unanswered. This bounds what the coordinator queues for a stalled one.
WINDOW_UPDATES = 4
MAX_LEASE_UNITS = 4096
# Both sides of every direction, which is the largest unit. A float64 counts as two.
MAX_LEASE_VALUES = 2 * MAX_DIRECTIONS
# Work lost with a node is at most this, or so many evaluations on each of its workers, or one unit.
MAX_LEASE_SECONDS, MAX_LEASE_TURNS = 30.0, 8
# Work that takes this long is worth a write to disk as soon as it is done.
STORED_SECONDS = 0.05
# Evaluations that take this long are shared among a node's workers one by one, and reported at full precision.
COSTLY_SECONDS = 1.0
# The largest legal message, with room to spare: a reply to a full lease, and a checkpoint with a page.
MAX_REPLY_BYTES = 1 << 19
MAX_UPDATE_BYTES = 1 << 20
MAX_REASON_BYTES = 400
# Why one evaluation failed: enough for the end of a program's output, such as a traceback's last frames.
MAX_ERROR_BYTES = 1000
# Failed evaluations that one reply explains. With their longest texts, it still fits MAX_REPLY_BYTES.
MAX_LEASE_ERRORS = 128
# Failed evaluations whose texts a run's folder keeps, in at most 10 MB. It counts them all.
MAX_KEPT_FAILURES = 10_000
MAX_NAME_BYTES = 40
# A run's description is a short paragraph in any script, which every node is sent when it joins.
MAX_DESCRIPTION_BYTES = 1000
MAX_METRICS = 256
# A host's name, a colon and a port.
MAX_ADDRESS_BYTES = 259
# Progress takes at most this share of a node's traffic, and gives shares as parts of this whole.
PROGRESS_SHARE, WHOLE = 0.04, 10_000
# The time left follows from the pace of so many generations.
PACE_GENERATIONS = 50
MAX_WORKERS = 4096
# Lines that a run's folder keeps for the dashboard. The log has them all.
MAX_EVENTS = 1000
# A run's folder keeps the latest answers up to this size, and so many rounds with the lowest losses.
MAX_KEPT_BYTES, BEST_KEPT_ROUNDS = 64 << 20, 16
# Points are told apart, and listed with their parameters, up to this many parameters. So many are remembered.
FEW_PARAMETERS, MAX_KNOWN_POINTS = 64, 100_000
MAX_ADDRESSES = 8
# Peers that a node is told of. It remembers twice as many.
MAX_PEERS = 4
# Peers know a banned node by the first bytes of its key. They are told of so many, the latest first.
BAN_MARK_BYTES, MAX_TOLD_BANS = 8, 10_000
# Streams that one peer serves at a time, and what they may take of its uplink unless it says otherwise.
MAX_PEER_STREAMS = 64
SHARE_BYTES_PER_SECOND = 250_000
# A peer that takes longer over a page is slower than half a modem, and is dropped.
PAGE_SECONDS = 20.0
# Each restore takes eight bytes of every Welcome.
MAX_RESTORES = 1024
# Disputed answers that a relay rechecks before its next step.
MAX_DISPUTES = 8

# Streams that have not yet proved a key, and how long each may take: several round trips on a bad line.
MAX_PENDING_HANDSHAKES = 512
HANDSHAKE_SECONDS = 30.0
# Nodes that an invite admits unless the owner says otherwise. It bounds what a liar with new keys can cost.
INVITE_USES = 10_000
# The limit on open files is raised this far. Children inherit it, and some programs close every possible file.
MAX_OPEN_FILES = 1 << 16
# A listener keeps so many files for its database, its page and its workers, and so many for turning nodes away.
OWN_FILES, REFUSING_FILES = 64, 32
# One node may connect this often at once, and then once a second.
RECONNECT_BURST = 20

# A silent link is probed after the first and given up after the second. The second covers a window of pages
# queued on a modem.
KEEPALIVE_SECONDS = 20
KEEPALIVE_TIMEOUT_SECONDS = 45
# The wait between attempts to reconnect, before jitter.
MIN_BACKOFF_SECONDS = 0.2
MAX_BACKOFF_SECONDS = 30.0
# A finished run waits this long for nodes that dropped out just before, and for connected ones to catch up.
RETURN_SECONDS = 10.0
FAREWELL_SECONDS = 120.0

# Nodes compare parameter digests at multiples of this generation. A digest costs a pass over the parameters.
DIGEST_GENERATIONS = 64
SHORT_DIGEST_BYTES = 8
SNAPSHOT_SECONDS = 60.0
