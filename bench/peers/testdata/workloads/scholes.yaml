kernel: scholes.c
inputs: {option: option.npy}
tables: {move: move.npy, vol: vol.npy, rate: rate.npy}
outputs: {price: {file: price.npy, dtype: float32}}
