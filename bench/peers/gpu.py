"""Times PyTorch and CuPy on the jobs of gpu.go, and prints the medians as JSON."""

import json
import statistics
import sys
import time

SOURCE = sys.argv[1]
STREAMED, SUMMED, MEMBERS, ROUNDS = map(int, sys.argv[2:])
CHUNKS = [mib << 18 for mib in (1, 4, 16, 64)]  # float32 elements
STREAMS = 3


def median(run, synchronize):
    times = []
    for _ in range(ROUNDS + 1):
        synchronize()
        start = time.perf_counter()
        run()
        synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def best_chunk(job, name, stream, x, y, synchronize):
    """stream(x, y, chunk) must set y = 2x + 1."""
    results = []
    for chunk in CHUNKS:
        y[:] = 0
        results.append((median(lambda: stream(x, y, chunk), synchronize), chunk))
        assert bool((y == 2 * x + 1).all()), f"{name} is wrong"
    seconds, chunk = min(results)
    return {"job": job, "name": f"{name}, {chunk >> 18} MiB", "seconds": seconds}


def pytorch():
    import torch

    if not torch.cuda.is_available():
        raise ImportError("PyTorch sees no GPU")
    streams = [torch.cuda.Stream() for _ in range(STREAMS)]

    def plain(x, y, chunk):
        for lo in range(0, STREAMED, chunk):
            y[lo : lo + chunk].copy_(x[lo : lo + chunk].cuda().mul_(2).add_(1))

    def overlapped(x, y, chunk):
        for i, lo in enumerate(range(0, STREAMED, chunk)):
            with torch.cuda.stream(streams[i % STREAMS]):
                on_gpu = x[lo : lo + chunk].cuda(non_blocking=True).mul_(2).add_(1)
                y[lo : lo + chunk].copy_(on_gpu, non_blocking=True)

    x = (torch.arange(STREAMED, dtype=torch.int32) % 1000).float()
    y = torch.empty_like(x)
    wait = torch.cuda.synchronize
    yield best_chunk("ordinary", "PyTorch chunk loop", plain, x, y, wait)
    yield best_chunk("pinned", f"PyTorch, {STREAMS} streams", overlapped, x.pin_memory(), y.pin_memory(), wait)

    parts = [torch.full((SUMMED,), float(i), device="cuda") for i in range(MEMBERS)]
    total = torch.empty_like(parts[0])

    def chain():
        torch.add(parts[0], parts[1], out=total)
        for part in parts[2:]:
            torch.add(total, part, out=total)
        return total

    for name, run in (("torch.add chain", chain), ("torch.stack(...).sum(0)", lambda: torch.stack(parts).sum(0))):
        assert bool((run() == sum(range(MEMBERS))).all()), f"{name} is wrong"
        yield {"job": "sum", "name": name, "seconds": median(run, wait)}


def cupy():
    import cupy as cp
    import cupyx
    import numpy as np

    kernel = cp.RawKernel(SOURCE, "affine")
    streams = [cp.cuda.Stream(non_blocking=True) for _ in range(STREAMS)]
    buffers = [cp.empty(max(CHUNKS), cp.float32) for _ in streams]

    def on_streams(count):
        def stream(x, y, chunk):
            for i, lo in enumerate(range(0, STREAMED, chunk)):
                n = min(chunk, STREAMED - lo)
                with streams[i % count] as current:
                    on_gpu = buffers[i % count][:n]
                    on_gpu.set(x[lo : lo + n], stream=current)
                    kernel(((n + 255) // 256,), (256,), (on_gpu, np.int64(n)))
                    on_gpu.get(stream=current, out=y[lo : lo + n], blocking=False)

        return stream

    x = (np.arange(STREAMED, dtype=np.int32) % 1000).astype(np.float32)
    wait = cp.cuda.Device().synchronize
    yield best_chunk("ordinary", "CuPy chunk loop", on_streams(1), x, np.empty_like(x), wait)
    pinned = cupyx.empty_like_pinned(x)
    pinned[:] = x
    yield best_chunk("pinned", f"CuPy, {STREAMS} streams", on_streams(STREAMS), pinned, cupyx.empty_like_pinned(x), wait)


rows = []
for name, peer, jobs in (("PyTorch", pytorch, ("ordinary", "pinned", "sum")), ("CuPy", cupy, ("ordinary", "pinned"))):
    try:
        rows.extend(peer())
    except ImportError as missing:
        rows.extend({"job": job, "name": name, "skipped": str(missing).strip().split("\n")[0]} for job in jobs)
json.dump(rows, sys.stdout)
