kernel: sums.c
items: 300000
devices: cpu
sweep: {seed: [1, 2]}
tallies:
  single: {file: single.npy, dtype: float32, shape: [3]}
  twice: {file: twice.npy, dtype: float64, shape: [2]}
  count: {file: count.npy, dtype: int64}
  least: {file: least.npy, op: min}
