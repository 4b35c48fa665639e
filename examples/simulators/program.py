"""A program that knows nothing of eqfree: dx = (2 - x - x^3) dt + 0.3 dW, written to path.txt.

Usage: program.py X START STEPS DT SEED
"""

import random
import sys

if __name__ == "__main__":
    x, start, steps, dt, seed = map(float, sys.argv[1:])
    noise = random.Random(int(seed))
    with open("path.txt", "w") as file:
        for step in range(int(steps) + 1):
            print(start + step * dt, x, file=file)
            x += (2 - x - x**3) * dt + 0.3 * noise.gauss(0, dt**0.5)
