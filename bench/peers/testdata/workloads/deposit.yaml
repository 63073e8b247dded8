kernel: deposit.c
items: 300_000
seed: 1
params: {path: 32, albedo: 0.8, cutoff: 1e-4}
tallies: {mesh: {file: mesh.npy, shape: [512, 512]}}
