"""seedswarm's speed beside its peers', on the same cores. It needs Linux and the `peers` extra."""

import overheads
import parts
import races
import stepping

PARTS = (
    races.generation,
    stepping.step,
    stepping.portable,
    stepping.candidate,
    stepping.replay,
    races.race,
    overheads.swarm,
    overheads.startup,
)


if __name__ == "__main__":
    parts.run(__doc__, *PARTS)
