# Cyclic loading of many material points: fanfold run examples/plasticity/job.yaml
kernel: plasticity.c
# For histories of your own, of shape [points, steps, 6], replace items with
# `inputs: {strain: strain.npy}` and put their steps in both shapes.
items: 10_000
seed: 1
params: {young: 120000, poisson: 0.3, yield: 100, saturation: 100, rate: 10, kinematic: 0}
outputs:
  stress: {file: stress.npy, dtype: float64, shape: [100, 6]}
tallies:
  stress_sum: {file: stress_sum.npy, dtype: float64, shape: [100, 6], op: sum}
