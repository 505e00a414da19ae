import os
import sys

from benchmarks import runner

# Benchmarks share out the cores by processes. NumPy reads this when it is first imported.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
runner.main(sys.argv[1:])
