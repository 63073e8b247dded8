function: squares
items: 1000
tallies: {sum: {file: sum.npy, dtype: int64}}
