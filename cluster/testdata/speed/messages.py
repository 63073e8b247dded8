"""Times what messages.c does, through mpi4py's buffer path or, given "pickle", its pickle path."""

import sys

import numpy as np
from mpi4py import MPI

ROUNDS, ELEMENTS = 25, 1 << 20
world = MPI.COMM_WORLD
rank = world.Get_rank()


def ping_pong_buffers(src, dst):
    if rank == 0:
        world.Send(src, 1)
    world.Recv(dst, 1 - rank)
    if rank == 1:
        world.Send(src, 0)


def ping_pong_pickle(src, _):
    if rank == 0:
        world.send(src, 1)
    world.recv(source=1 - rank)
    if rank == 1:
        world.send(src, 0)


def all_reduce_pickle(src, _):
    world.allreduce(src)


def measure(name, step, n, repeats, operations):
    src, dst = np.arange(n, dtype=np.float64), np.ones(n)
    if pickled and n == 1:
        src = 1.0  # a float pickles much faster than an array
    best = float("inf")
    for _ in range(ROUNDS):
        world.Barrier()
        start = MPI.Wtime()
        for _ in range(repeats):
            step(src, dst)
        best = min(best, (MPI.Wtime() - start) / repeats / operations)
    if rank == 0:
        print("figure", name, best)


pickled = sys.argv[1:] == ["pickle"]
ping_pong, all_reduce = (ping_pong_pickle, all_reduce_pickle) if pickled else (ping_pong_buffers, world.Allreduce)
measure("8B", ping_pong, 1, 200, 2)
measure("4MiB", ping_pong, ELEMENTS // 2, 2, 2)
measure("allreduce1", all_reduce, 1, 100, 1)
measure("allreduce1M", all_reduce, ELEMENTS, 1, 1)
