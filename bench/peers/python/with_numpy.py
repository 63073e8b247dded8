"""The workloads in NumPy: chunks that stay in the cache, updated in place."""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # the threads are spent on chunks

import numpy as np

import problems as p
from chunks import rows, spans, variants  # noqa: F401


def locate(grid, x):
    i = np.clip(np.searchsorted(grid, x, "right") - 1, 0, len(grid) - 2)
    return i, (x - grid[i]) / (grid[i + 1] - grid[i])


def spectra(items, chunk=128):
    post, op, Tg, Pg, obs, err = p.load("post", "op", "Tg", "Pg", "obs", "err")

    def run(each):
        # Samples in one cell share four rows of the table, so interpolating them is a matrix product.
        (i, a), (j, b) = locate(Tg, post[:, 0]), locate(Pg, post[:, 1])
        mix = np.column_stack([(1 - a) * (1 - b), (1 - a) * b, a * (1 - b), a * b, post[:, 2]])
        cell = i * len(Pg) + j
        order = np.argsort(cell)
        chi2, precision = np.empty(items), err**-2

        def one_cell(members):
            ci, cj = i[members[0]], j[members[0]]
            corners = np.vstack([*op[ci, cj : cj + 2], *op[ci + 1, cj : cj + 2], np.ones_like(obs)])
            sums, scratch = np.zeros((2, len(obs))), np.empty((2, chunk, len(obs)))
            for span in spans(len(members), chunk):
                these = rows(members, span)
                f, square = scratch[:, : len(these)]
                np.exp(np.matmul(mix[these], corners, out=f), out=f)
                np.exp(np.negative(f, out=f), out=f)
                np.subtract(1, f, out=f)
                f *= post[these, 3:4] ** 2
                w = post[these, 4]
                sums[0] += w @ f
                sums[1] += w @ np.square(f, out=square)
                f -= obs
                chi2[these] = np.square(f, out=f) @ precision
            return sums

        s1, s2 = sum(each(one_cell, np.split(order, np.flatnonzero(np.diff(cell[order])) + 1)))
        return dict(chi2=chi2, s1=s1, s2=s2, sw=post[:, 4].sum())

    return run


def asian(items, chunk=16384):
    def paths(span):
        random = p.generator(span.start)
        x, total, z = np.zeros((3, len(span)))
        for _ in range(p.DATES):
            random.standard_normal(out=z)
            z *= p.SPREAD
            z += p.DRIFT
            x += z
            total += np.exp(x, out=z)
        payoff = p.DISCOUNT * np.maximum(p.S0 / p.DATES * total - p.STRIKE, 0)
        return np.array([len(span), payoff.sum(), payoff @ payoff])

    return lambda each: dict(m=sum(each(paths, spans(items, chunk))))


def slip_of(mises, equivalent):
    """Solves the radial return by Newton's method. Points that stay elastic get 0."""
    unspent = p.SATURATION * np.exp(-p.RATE * equivalent)
    target = mises - (p.YIELD + p.SATURATION)
    excess = target + unspent
    yielding, slip, limit = excess > 0, np.zeros_like(mises), p.TOLERANCE * mises
    while True:
        excess *= yielding
        slip += excess / (p.STIFFNESS + p.RATE * unspent)
        if (np.abs(excess) <= limit).all():
            return slip
        unspent = p.SATURATION * np.exp(-p.RATE * (equivalent + slip))
        excess = target - p.STIFFNESS * slip + unspent


def plasticity(items, chunk=8192):
    def histories(span):
        n = len(span)
        peak = p.PEAK[:, None] + p.SCATTER * (p.generator(span.start).random((6, n)) - 0.5)
        volume = peak[:3].sum(0)
        peak[:3] -= volume / 3
        peak *= 2 * p.SHEAR
        relaxed, over = np.zeros((2, 6, n))  # relaxed is the plastic strain times 2 SHEAR
        equivalent, stress, total = np.zeros(n), np.empty((p.STEPS, 6, n)), np.empty((p.STEPS, 6))
        for load, now, now_total in zip(p.LOADS, stress, total):
            np.multiply(peak, load, out=now)
            np.multiply(relaxed, -1 - p.KINEMATIC / (2 * p.SHEAR), out=over)
            over += now
            mises = np.sqrt(1.5 * np.einsum("ij,ij->j", over, over))
            slip = slip_of(mises, equivalent)
            equivalent += slip
            over *= 3 * p.SHEAR * slip / mises
            relaxed += over
            now -= relaxed
            now[:3] += p.BULK * load * volume
            now.sum(1, out=now_total)
        return stress.transpose(2, 0, 1), total

    def run(each):
        stress, totals = zip(*each(histories, spans(items, chunk)))
        return dict(stress=list(stress), stress_sum=sum(totals))

    return run


def photons(items, chunk=65536):
    def follow(span):
        random, fates, bins = p.generator(span.start), np.zeros(4, np.int64), []
        x, y = np.zeros((2, len(span)))
        z, through = random.standard_exponential(len(span)), p.UNCOLLIDED
        while len(z):
            beyond, behind = z >= p.THICKNESS, z < 0
            fates[through] += np.count_nonzero(beyond)
            fates[p.REFLECTED] += np.count_nonzero(behind)
            inside, scatters = ~(beyond | behind), random.random(len(z)) < p.ALBEDO
            gone, live = np.flatnonzero(inside & ~scatters), np.flatnonzero(inside & scatters)
            layer = (z[gone] * (p.LAYERS / p.THICKNESS)).astype(np.int64)
            ring = np.minimum(np.sqrt(x[gone] ** 2 + y[gone] ** 2) * p.RINGS_PER_PATH, p.RINGS - 1)
            bins.append(layer * p.RINGS + ring.astype(np.int64))
            x, y, z, through = x[live], y[live], z[live], p.SCATTERED_THROUGH
            flight = random.standard_exponential(len(z))
            dz, angle = 2 * random.random(len(z)) - 1, 2 * np.pi * random.random(len(z))
            z += flight * dz
            flight *= np.sqrt(1 - dz * dz)
            x += flight * np.cos(angle)
            y += flight * np.sin(angle)
        return fates, np.concatenate(bins)

    def run(each):
        fates, bins = zip(*each(follow, spans(items, chunk)))
        fates, bins = sum(fates), np.concatenate(bins)
        fates[p.ABSORBED] = len(bins)
        return dict(fates=fates, absorbed=np.bincount(bins, minlength=p.LAYERS * p.RINGS).reshape(-1, p.RINGS))

    return run


def below(d, t, out):
    """Sets out to the normal distribution function of d. t is scratch."""
    np.abs(d, out=t)
    t += 1 / p.KNEE
    np.divide(1 / p.KNEE, t, out=t)
    np.multiply(t, p.DENSITY * p.SERIES[0], out=out)
    for c in p.SERIES[1:]:
        out += p.DENSITY * c
        out *= t
    np.square(d, out=t)
    t *= -0.5
    out *= np.exp(t, out=t)
    # Arithmetic on the comparison is much faster than a masked operation.
    np.greater(d, 0, out=t)
    np.abs(np.subtract(t, out, out=out), out=out)
    return out


def scholes(items, chunk=256):
    option, move, vol, rate = p.load("option", "move", "vol", "rate")

    def prices(block):
        scratch, price = np.empty((6, chunk, len(move)), np.float32), np.empty(len(block), np.float32)
        for span in spans(len(block), chunk):
            spot, strike, years = rows(rows(option, block), span).T[:, :, None]
            moved, spread, growth, d, t, odds = scratch[:, : len(span)]
            np.add(spot, move, out=moved)
            np.multiply(np.sqrt(years), vol, out=spread)
            np.multiply(-years, rate, out=growth)
            np.log(np.divide(moved, strike, out=d), out=d)
            d -= growth
            d /= spread
            d += np.multiply(spread, 0.5, out=t)
            gain = np.einsum("ij,ij->i", moved, below(d, t, odds))
            d -= spread
            cost = np.einsum("ij,ij->i", np.exp(growth, out=growth), below(d, t, odds))
            rows(price, span)[:] = (gain - strike[:, 0] * cost) / len(move)
        return price

    return lambda each: dict(price=list(each(prices, spans(items, 32 * chunk))))
