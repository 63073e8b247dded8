/* The mean Black-Scholes price of a call over market scenarios, in single precision. */

/* The normal distribution function, by formula 26.2.17 of Abramowitz and Stegun. */
FF_FN float below(float d) {
  float t = 1 / (1 + 0.2316419f * fabsf(d));
  float series = t * (0.31938153f + t * (-0.356563782f + t * (1.781477937f + t * (-1.821255978f + t * 1.330274429f))));
  float tail = 0.39894228f * expf(-0.5f * d * d) * series;
  return d > 0 ? 1 - tail : tail;
}

FF_FN void item(ff_item it) {
  float spot = it.option[0], strike = it.option[1], years = it.option[2], root = sqrtf(years), sum = 0;
  for (int k = 0; k < it.move_len; k++) {
    float moved = spot + it.move[k], spread = it.vol[k] * root, growth = it.rate[k] * years;
    float d = (logf(moved / strike) + growth) / spread + 0.5f * spread;
    sum += moved * below(d) - strike * expf(-growth) * below(d - spread);
  }
  it.price[0] = sum / it.move_len;
}
