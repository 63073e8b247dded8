"""The workloads in JAX: a jitted function for each chunk of items."""

import os
from functools import partial

# XLA otherwise uses half of an AVX-512 register.
os.environ.setdefault("XLA_FLAGS", "--xla_cpu_prefer_vector_width=512")

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import problems as p
from chunks import CORES, rows, spans, variants  # noqa: F401

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_enable_x64", True)  # float32 inputs still compute in float32


def uniform(start, shape):
    """SplitMix64's numbers in [0, 1) from position start, which cost less than any of jax.random's."""
    x = jnp.uint64(start) + jnp.arange(np.prod(shape), dtype=jnp.uint64).reshape(shape)
    x *= np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ x >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ x >> 27) * np.uint64(0x94D049BB133111EB)
    return lax.bitcast_convert_type((x ^ x >> 31) >> 12 | np.uint64(0x3FF << 52), jnp.float64) - 1


def over(each, function, arguments):
    """Returns a tuple of chunks for each result of function, once all are computed."""
    return zip(*each(lambda argument: [np.asarray(r) for r in function(argument)], arguments))


def locate(grid, x):
    i = jnp.clip(jnp.searchsorted(grid, x, side="right", method="compare_all") - 1, 0, len(grid) - 2)
    return i, (x - grid[i]) / (grid[i + 1] - grid[i])


def in_chunks(function, array, chunk):
    """Maps function over chunks of rows inside one computation. The last is padded with zeros."""
    padded = jnp.pad(array, ((0, -len(array) % chunk), (0, 0)))
    return lax.map(function, padded.reshape(-1, chunk, array.shape[1]))


def spectra(items, chunk=64):
    (post,) = p.load("post")
    op, Tg, Pg, obs, err = map(jnp.asarray, p.load("op", "Tg", "Pg", "obs", "err"))

    def flux(sample):
        T, P, X, R, _ = sample
        (i, a), (j, b) = locate(Tg, T), locate(Pg, P)
        lk = (1 - a) * (1 - b) * op[i, j] + (1 - a) * b * op[i, j + 1]
        lk += a * (1 - b) * op[i + 1, j] + a * b * op[i + 1, j + 1]
        return R * R * (1 - jnp.exp(-jnp.exp(lk + X)))

    def moments(samples):
        f, w = jax.vmap(flux)(samples), samples[:, 4]
        return (f - obs) ** 2 @ err**-2, w @ f, w @ (f * f)

    @jax.jit
    def block(samples):
        chi2, s1, s2 = in_chunks(moments, samples, chunk)
        return chi2.ravel()[: len(samples)], s1.sum(0), s2.sum(0)

    def run(each):
        chi2, s1, s2 = over(each, block, [rows(post, span) for span in spans(items, 8192)])
        return dict(chi2=list(chi2), s1=sum(s1), s2=sum(s2), sw=post[:, 4].sum())

    return run


def asian(items, chunk=2048):
    def step(state, z):
        x = state[0] + p.DRIFT + p.SPREAD * z
        return (x, state[1] + jnp.exp(x)), None

    @jax.jit
    def moments(z):
        (_, total), _ = lax.scan(step, (jnp.zeros(z.shape[1]),) * 2, z)
        payoff = p.DISCOUNT * jnp.maximum(p.S0 / p.DATES * total - p.STRIKE, 0)
        return [jnp.array([len(total), payoff.sum(), payoff @ payoff])]

    def paths(span):
        # NumPy's ziggurat beats jax.random.normal, whose inverse error function is slow in float64.
        return moments(p.generator(span.start).standard_normal((p.DATES, len(span))))

    def run(each):
        (m,) = over(each, paths, spans(items, chunk))
        return dict(m=sum(m))

    return run


def slip_of(mises, equivalent):
    """Solves the radial return by Newton's method. Points that stay elastic get 0."""

    def improve(state):
        slip, _ = state
        unspent = p.SATURATION * jnp.exp(-p.RATE * (equivalent + slip))
        excess = mises - p.STIFFNESS * slip - (p.YIELD + p.SATURATION - unspent)
        better = jnp.maximum(slip + excess / (p.STIFFNESS + p.RATE * unspent), 0)
        return better, (jnp.abs(better - slip) * p.STIFFNESS > p.TOLERANCE * mises).any()

    return lax.while_loop(lambda state: state[1], improve, (jnp.zeros_like(mises), True))[0]


def plasticity(items, chunk=512):
    @partial(jax.jit, static_argnums=1)
    def histories(first, n):
        peak = p.PEAK[:, None] + p.SCATTER * (uniform(6 * first, (6, n)) - 0.5)
        volume = p.DIAGONAL[:, None] * peak[:3].sum(0)
        shape = peak - volume / 3

        def step(state, load):
            plastic, equivalent = state
            beyond = 2 * p.SHEAR * (load * shape - plastic) - p.KINEMATIC * plastic
            mises = jnp.sqrt(1.5 * sum(component**2 for component in beyond))
            slip = slip_of(mises, equivalent)
            plastic += 1.5 * slip / mises * beyond
            stress = 2 * p.SHEAR * (load * shape - plastic) + p.BULK * load * volume
            return (plastic, equivalent + slip), (stress, stress.sum(1))

        return lax.scan(step, (jnp.zeros((6, n)), jnp.zeros(n)), p.LOADS)[1]

    def run(each):
        stress, totals = over(each, lambda span: histories(span.start, len(span)), spans(items, chunk))
        return dict(stress=[s.transpose(2, 0, 1) for s in stress], stress_sum=sum(totals))

    return run


def photons(items, chunk=256):
    mesh = p.LAYERS * p.RINGS  # the first three fates are counted after the mesh
    unfinished = mesh + p.ABSORBED  # a spare bin, for flights that end nothing

    # A lane starts its next photon as soon as one ends. Under vmap, all would wait for the longest walk.
    def fly(state):
        draws, quota, fresh, x, y, z, counts = state
        u = uniform(draws, (4, chunk))
        flight, dz, angle = -jnp.log(1 - u[0]), jnp.where(fresh, 1, 2 * u[1] - 1), 2 * jnp.pi * u[2]
        across = flight * jnp.sqrt(1 - dz * dz)
        x = jnp.where(fresh, 0, x) + across * jnp.cos(angle)
        y = jnp.where(fresh, 0, y) + across * jnp.sin(angle)
        z = jnp.where(fresh, 0, z) + flight * dz
        ring = jnp.minimum(jnp.sqrt(x * x + y * y) * p.RINGS_PER_PATH, p.RINGS - 1).astype(jnp.int32)
        where = jnp.where(u[3] >= p.ALBEDO, (z / p.THICKNESS * p.LAYERS).astype(jnp.int32) * p.RINGS + ring, unfinished)
        where = jnp.where(z < 0, mesh + p.REFLECTED, where)
        where = jnp.where(z >= p.THICKNESS, mesh + jnp.where(fresh, p.UNCOLLIDED, p.SCATTERED_THROUGH), where)
        where = jnp.where(quota > 0, where, unfinished)
        ended = where != unfinished
        return draws + u.size, quota - ended, ended, x, y, z, counts.at[where].add(1, mode="promise_in_bounds")

    @jax.jit
    def follow(first, n):
        quota, origin = (n + jnp.arange(chunk)) // chunk, jnp.zeros(chunk)
        start = first << 32, quota, jnp.ones(chunk, bool), origin, origin, origin, jnp.zeros(mesh + 4, jnp.int64)
        return [lax.while_loop(lambda state: state[1].any(), fly, start)[-1]]

    def run(each):
        (counts,) = over(each, lambda span: follow(span.start, len(span)), spans(items, -(-items // CORES)))
        absorbed, fates = np.split(sum(counts), [mesh])
        fates[p.ABSORBED] = absorbed.sum()
        return dict(fates=fates, absorbed=absorbed.reshape(-1, p.RINGS))

    return run


def below(d):
    t, c = 1 / (1 + p.KNEE * jnp.abs(d)), p.SERIES
    tail = p.DENSITY * jnp.exp(-0.5 * d * d) * t * (c[4] + t * (c[3] + t * (c[2] + t * (c[1] + t * c[0]))))
    return jnp.where(d > 0, 1 - tail, tail)


def scholes(items, chunk=256):
    option, move, vol, rate = p.load("option", "move", "vol", "rate")

    def prices(options):
        spot, strike, years = options.T[:, :, None]
        moved, spread, growth = spot + move, vol * jnp.sqrt(years), rate * years
        d = (jnp.log(moved / strike) + growth) / spread + 0.5 * spread
        values = moved * below(d) - strike * jnp.exp(-growth) * below(d - spread)
        return values @ jnp.full(len(move), 1 / len(move), jnp.float32)  # faster than mean

    @jax.jit
    def block(options):
        return [in_chunks(prices, options, chunk).ravel()[: len(options)]]

    def run(each):
        (price,) = over(each, block, [rows(option, span) for span in spans(items, 16384)])
        return dict(price=list(price))

    return run
