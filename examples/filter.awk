# How far an amplifier and an RLC low-pass filter are from a wanted frequency response.
# Reads "capacitance=1e-07 gain=6 resistance=1000.0 sample=7", and prints the mean squared error in dB.
# The wanted response is that of 2.2 kΩ, 47 nF and a gain of 12 dB.

function decibels(hertz, gain, ohms, farads,    w) {
    w = 2 * 3.14159265358979 * hertz
    return gain - 10 * log((1 - w * w * HENRIES * farads) ^ 2 + (w * ohms * farads) ^ 2) / log(10)
}

BEGIN { HENRIES = 0.1 }

{
    for (i = 1; i <= NF; i++) {
        split($i, pair, "=")
        p[pair[1]] = pair[2] + 0
    }
    squares = points = 0
    for (hertz = 10; hertz <= 100000; hertz *= 2) {
        got = decibels(hertz, p["gain"], p["resistance"], p["capacitance"])
        squares += (got - decibels(hertz, 12, 2200, 47e-9)) ^ 2
        points++
    }
    printf "%.12g\n", squares / points
    fflush()
}
