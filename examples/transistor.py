"""How far a transistor's model in ngspice is from its measurements. It needs Debian's `ngspice`.

Reads lines such as "bf=150.0 is=1e-14 ... sample=7", and for each prints the RMS error of the currents' logarithms.
The measurements stand in for a curve tracer's: they are simulated from the values in MEASURED.
"""

import math
import subprocess
import sys

MEASURED = "is=6.5e-15 bf=240 nf=1.01 vaf=74 ikf=0.09 ise=3e-14 ne=1.45 br=4.2 isc=2e-13 rb=22 rc=1.3 re=0.35"

# A forward and a reverse Gummel plot, and output curves at three base currents.
CIRCUIT = """curve tracer
.model fitted npn({values})
.options reltol=1e-9 abstol=1e-18 vntol=1e-12 gmin=1e-18
vsweep sweep 0 0
vb1 sweep b1 0
vc1 three c1 0
vthree three 0 3
q1 c1 b1 0 fitted
vb2 sweep b2 0
ve2 three e2 0
q2 0 b2 e2 fitted
eout out 0 vol='0.05 + 10 * (v(sweep) - 0.4) ** 2 / 0.25'
{outputs}
.control
set numdgt=12
set width=200
dc vsweep 0.4 0.9 0.025
print i(vb1) i(vc1) i(vb2) i(ve2) i(vc3) i(vc4) i(vc5)
.endc
.end
"""
OUTPUTS = "\n".join(
    f"i{n} 0 b{n} {amperes}\nvc{n} out c{n} 0\nq{n} c{n} b{n} 0 fitted"
    for n, amperes in ((3, 1e-5), (4, 1e-4), (5, 1e-3))
)


def currents(values: str) -> list[float]:
    circuit = CIRCUIT.format(values=values, outputs=OUTPUTS)
    printed = subprocess.run(["ngspice", "-b"], input=circuit, capture_output=True, text=True).stdout
    rows = [line.split() for line in printed.splitlines() if line[:1].isdigit() and "\t" in line]
    # Like a logarithm, but a current may pass through zero.
    return [math.asinh(float(amperes) / 1e-12) for row in rows for amperes in row[2:]]


def main() -> None:
    measured = currents(MEASURED)
    for line in sys.stdin:
        simulated = currents(" ".join(pair for pair in line.split() if not pair.startswith("sample=")))
        converged = len(simulated) == len(measured)
        print(
            math.dist(simulated, measured) / math.sqrt(len(measured)) if converged else math.nan, flush=True
        )


if __name__ == "__main__":
    main()
