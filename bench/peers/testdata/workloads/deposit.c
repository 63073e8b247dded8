/* Photons that leave part of their weight in a mesh at each collision. Walks of random length keep
   the loop scalar, and the tally is scattered over many bins and magnitudes. */

#define SIDE 512 /* it.mesh is [SIDE, SIDE], and the source is at its centre */

FF_FN void item(ff_item it) {
  double x = SIDE / 2, y = SIDE / 2, weight = 1;
  for (;;) {
    double flight = -it.path * log(ff_uniform(&it));
    double angle = 2 * M_PI * ff_uniform(&it);
    x += flight * cos(angle), y += flight * sin(angle);
    if (x < 0 || x >= SIDE || y < 0 || y >= SIDE) break;
    double lost = weight * (1 - it.albedo);
    ff_tally(it.mesh, (int64_t)y * SIDE + (int64_t)x, lost);
    weight -= lost;
    if (weight < it.cutoff) { /* Russian roulette */
      if (ff_uniform(&it) >= 0.1) break;
      weight *= 10;
    }
  }
}
