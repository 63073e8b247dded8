"""The constants and inputs of the job files, for every tool."""

import math

import numpy as np

# asian
S0, STRIKE, INTEREST, SIGMA, YEARS, DATES = 100.0, 100.0, 0.05, 0.2, 1.0, 64
DRIFT, SPREAD = (INTEREST - SIGMA**2 / 2) * YEARS / DATES, SIGMA * math.sqrt(YEARS / DATES)
DISCOUNT = math.exp(-INTEREST * YEARS)

# plasticity
YOUNG, POISSON, YIELD, SATURATION, RATE, KINEMATIC, STEPS = 120000.0, 0.3, 100.0, 100.0, 10.0, 0.0, 100
SHEAR, BULK = YOUNG / (2 * (1 + POISSON)), YOUNG / (3 * (1 - 2 * POISSON))
STIFFNESS, TOLERANCE = 3 * SHEAR + 1.5 * KINEMATIC, 1e-10
PEAK, SCATTER = np.array([0.01, -0.005, -0.005, 0, 0, 0]), 0.004
LOADS = np.abs(np.abs(4 * np.arange(1, STEPS + 1) / STEPS - 1) - 2) - 1
DIAGONAL = np.array([1.0, 1, 1, 0, 0, 0])

# photons
THICKNESS, ALBEDO, LAYERS, RINGS, RINGS_PER_PATH = 2.0, 0.9, 512, 512, 64
UNCOLLIDED, SCATTERED_THROUGH, REFLECTED, ABSORBED = range(4)

# scholes
KNEE, DENSITY = np.float32([0.2316419, 0.39894228])
SERIES = tuple(np.float32([1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.31938153]))


def generator(seed):
    """The fastest of NumPy's generators."""
    return np.random.Generator(np.random.SFC64(seed))


def load(*names):
    return [np.load(name + ".npy") for name in names]
