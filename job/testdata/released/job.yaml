kernel: scale.c
inputs: {x: x.npy}
tables: {gain: gain.npy}
params: {offset: {dtype: int32, value: 3}}
sweep: {rate: [0.5, 2], seed: [1, 2]}
outputs:
  y: {file: y.npy, shape: [2]}
  odd: {file: odd.npy, dtype: bool}
tallies:
  total: {file: total.npy, shape: [2]}
  count: {file: count.npy, dtype: uint32, shape: [4]}
  most: {file: most.npy, dtype: float32, op: max}
devices: cpu
lanes: 1
batch: 8
