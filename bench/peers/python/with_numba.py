"""The workloads in Numba: the kernels' own loops, in a prange over shares with private tallies."""

import math

import numpy as np
from numba import get_num_threads, njit, prange, typed

import problems as p

SHARES = get_num_threads()


def variants(workload, items):
    def compiler(fastmath):
        return lambda function: njit(function, parallel=True, fastmath=fastmath, error_model="numpy")

    return {"strict": workload(items, compiler(False)), "fastmath": workload(items, compiler(True))}


# Inlined before typing, so that each takes its caller's fastmath.
helper = njit(inline="always")


def generators():
    """A generator a share. Numba's own np.random functions use the slower Mersenne Twister."""
    return typed.List([p.generator(share) for share in range(SHARES)])


@helper
def bounds(share, items):
    return np.int64(share) * items // SHARES, (np.int64(share) + 1) * items // SHARES


@helper
def locate(grid, x):
    i = min(max(np.searchsorted(grid, x, "right") - 1, 0), len(grid) - 2)
    return i, (x - grid[i]) / (grid[i + 1] - grid[i])


def spectra(items, jit):
    @jit
    def kernel(post, op, Tg, Pg, obs, err):
        waves = len(obs)
        chi2, sums = np.empty(items), np.zeros((SHARES, 2, waves))
        for share in prange(SHARES):
            s1, s2, f = sums[share, 0], sums[share, 1], np.empty(waves)
            lo, hi = bounds(share, items)
            for n in range(lo, hi):
                i, a = locate(Tg, post[n, 0])
                j, b = locate(Pg, post[n, 1])
                X, R, w = post[n, 2], post[n, 3], post[n, 4]
                p00, p01, p10, p11 = op[i, j], op[i, j + 1], op[i + 1, j], op[i + 1, j + 1]
                # exp is a scalar call, so it has loops of its own and the others vectorise.
                for k in range(waves):
                    f[k] = (1 - a) * (1 - b) * p00[k] + (1 - a) * b * p01[k] + a * (1 - b) * p10[k] + a * b * p11[k] + X
                for k in range(waves):
                    f[k] = -math.exp(f[k])
                for k in range(waves):
                    f[k] = math.exp(f[k])
                c = 0.0
                for k in range(waves):
                    flux = R * R * (1 - f[k])
                    s1[k] += w * flux
                    s2[k] += w * flux * flux
                    c += ((flux - obs[k]) / err[k]) ** 2
                chi2[n] = c
        return chi2, sums

    arrays = p.load("post", "op", "Tg", "Pg", "obs", "err")

    def run():
        chi2, sums = kernel(*arrays)
        s1, s2 = sums.sum(0)
        return dict(chi2=chi2, s1=s1, s2=s2, sw=arrays[0][:, 4].sum())

    return run


def asian(items, jit):
    @jit
    def kernel(randoms):
        moments = np.zeros((SHARES, 3))
        for share in prange(SHARES):
            random, first, second, path = randoms[np.int64(share)], 0.0, 0.0, np.empty(p.DATES)
            lo, hi = bounds(share, items)
            for _ in range(lo, hi):
                x, total = math.log(p.S0), 0.0
                for k in range(p.DATES):
                    x += p.DRIFT + p.SPREAD * random.standard_normal()
                    path[k] = x
                for k in range(p.DATES):
                    total += math.exp(path[k])
                payoff = p.DISCOUNT * max(total / p.DATES - p.STRIKE, 0.0)
                first += payoff
                second += payoff * payoff
            moments[share, 0], moments[share, 1], moments[share, 2] = hi - lo, first, second
        return moments

    randoms = generators()
    return lambda: dict(m=kernel(randoms).sum(0))


@helper
def slip_of(mises, equivalent):
    slip = 0.0
    for iteration in range(50 if mises > p.YIELD else 0):
        unspent = p.SATURATION * math.exp(-p.RATE * (equivalent + slip))
        excess = mises - p.STIFFNESS * slip - (p.YIELD + p.SATURATION - unspent)
        if iteration == 0 and excess <= 0:
            break
        slip += excess / (p.STIFFNESS + p.RATE * unspent)
        if abs(excess) <= p.TOLERANCE * mises:
            break
    return slip


def plasticity(items, jit):
    @jit
    def kernel(randoms, stress):
        sums = np.zeros((SHARES, p.STEPS, 6))
        for share in prange(SHARES):
            random, peak, plastic, over = randoms[np.int64(share)], np.empty(6), np.empty(6), np.empty(6)
            lo, hi = bounds(share, items)
            for n in range(lo, hi):
                for i in range(6):
                    peak[i], plastic[i] = p.PEAK[i] + p.SCATTER * (random.random() - 0.5), 0.0
                volume, equivalent = peak[0] + peak[1] + peak[2], 0.0
                for i in range(3):
                    peak[i] -= volume / 3
                for step in range(p.STEPS):
                    load, mises = p.LOADS[step], 0.0
                    for i in range(6):
                        over[i] = 2 * p.SHEAR * (load * peak[i] - plastic[i]) - p.KINEMATIC * plastic[i]
                        mises += over[i] * over[i]
                    mises = math.sqrt(1.5 * mises)
                    slip = slip_of(mises, equivalent)
                    equivalent += slip
                    flow = 1.5 * slip / mises
                    for i in range(6):
                        plastic[i] += flow * over[i]
                        value = 2 * p.SHEAR * (load * peak[i] - plastic[i]) + p.DIAGONAL[i] * p.BULK * load * volume
                        stress[n, step, i] = value
                        sums[share, step, i] += value
        return sums

    randoms = generators()

    def run():
        stress = np.empty((items, p.STEPS, 6))  # NumPy's allocator asks for huge pages
        return dict(stress=stress, stress_sum=kernel(randoms, stress).sum(0))

    return run


@helper
def follow(random, absorbed):
    x, y, z, through = 0.0, 0.0, random.standard_exponential(), p.UNCOLLIDED
    while 0 <= z < p.THICKNESS and random.random() < p.ALBEDO:
        flight, dz, angle = random.standard_exponential(), 2 * random.random() - 1, 2 * math.pi * random.random()
        across = flight * math.sqrt(1 - dz * dz)
        x, y, z = x + across * math.cos(angle), y + across * math.sin(angle), z + flight * dz
        through = p.SCATTERED_THROUGH
    if z >= p.THICKNESS:
        return through
    if z < 0:
        return p.REFLECTED
    ring = min(math.sqrt(x * x + y * y) * p.RINGS_PER_PATH, p.RINGS - 1)
    absorbed[int(z / p.THICKNESS * p.LAYERS), int(ring)] += 1
    return p.ABSORBED


def photons(items, jit):
    @jit
    def kernel(randoms):
        fates = np.zeros((SHARES, 32), np.int64)  # padded, so that shares use different cache lines
        absorbed = np.zeros((SHARES, p.LAYERS, p.RINGS), np.int64)
        for share in prange(SHARES):
            random, mine = randoms[np.int64(share)], absorbed[share]
            lo, hi = bounds(share, items)
            for _ in range(lo, hi):
                fates[share, follow(random, mine)] += 1
        return fates, absorbed

    randoms = generators()

    def run():
        fates, absorbed = kernel(randoms)
        return dict(fates=fates.sum(0)[:4], absorbed=absorbed.sum(0))

    return run


# A bare literal would promote the arithmetic to float64.
ZERO, HALF, ONE = np.float32([0, 0.5, 1])


@helper
def below(d, bell):
    t, c = ONE / (ONE + p.KNEE * abs(d)), p.SERIES
    tail = p.DENSITY * bell * t * (c[4] + t * (c[3] + t * (c[2] + t * (c[1] + t * c[0]))))
    return ONE - tail if d > ZERO else tail


def scholes(items, jit):
    @jit
    def kernel(option, move, vol, rate):
        price, count = np.empty(items, np.float32), len(move)
        for share in prange(SHARES):
            d1, d2, terms = np.empty(count, np.float32), np.empty(count, np.float32), np.empty(3 * count, np.float32)
            bell1, bell2, discount = terms[:count], terms[count : 2 * count], terms[2 * count :]
            lo, hi = bounds(share, items)
            for n in range(lo, hi):
                spot, strike, years = option[n, 0], option[n, 1], option[n, 2]
                root, total = math.sqrt(years), ZERO
                # log and exp are scalar calls, so they have loops of their own and the others vectorise.
                for k in range(count):
                    d1[k] = math.log((spot + move[k]) / strike)
                for k in range(count):
                    spread = vol[k] * root
                    d1[k] = (d1[k] + rate[k] * years) / spread + HALF * spread
                    d2[k] = d1[k] - spread
                for k in range(count):
                    bell1[k], bell2[k], discount[k] = -HALF * d1[k] * d1[k], -HALF * d2[k] * d2[k], -rate[k] * years
                for k in range(3 * count):
                    terms[k] = math.exp(terms[k])
                for k in range(count):
                    d1[k] = (spot + move[k]) * below(d1[k], bell1[k]) - strike * discount[k] * below(d2[k], bell2[k])
                for k in range(count):
                    total += d1[k]
                price[n] = total / count
        return price

    arrays = p.load("option", "move", "vol", "rate")
    return lambda: dict(price=kernel(*arrays))
