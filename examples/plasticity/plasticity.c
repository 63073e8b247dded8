//go:build ignore

/* Small-strain J2 plasticity with Voce and linear kinematic hardening, by radial return. An item
   is one material point's whole history. Tensors are in Mandel notation. model.go is its twin. */

enum { NO_CONVERGENCE = 1, WRONG_STEPS = 2 };

typedef struct { double plastic[6], equivalent; } state;

/* Advances a point to a total strain, and reports whether the return converged. */
FF_FN bool update(const ff_item *m, state *s, const double *strain, double *stress) {
  double shear = m->young / (2 * (1 + m->poisson)), bulk = m->young / (3 * (1 - 2 * m->poisson));
  double volume = strain[0] + strain[1] + strain[2], over[6], mises = 0;
  for (int i = 0; i < 6; i++) {
    double deviator = 2 * shear * (strain[i] - (i < 3 ? volume / 3 : 0) - s->plastic[i]);
    stress[i] = deviator + (i < 3 ? bulk * volume : 0);
    over[i] = deviator - m->kinematic * s->plastic[i];
    mises += 1.5 * over[i] * over[i];
  }
  mises = sqrt(mises);
  if (mises <= m->yield) return true;

  double stiffness = 3 * shear + 1.5 * m->kinematic, slip = 0;
  for (int iteration = 0;; iteration++) {
    double unspent = m->saturation * exp(-m->rate * (s->equivalent + slip));
    double excess = mises - stiffness * slip - (m->yield + m->saturation - unspent);
    if (iteration == 0 && excess <= 0) return true;
    if (iteration == 50 || !isfinite(excess)) return false;
    slip += excess / (stiffness + m->rate * unspent);
    if (fabs(excess) <= 1e-10 * mises) break;
  }
  s->equivalent += slip;
  for (int i = 0; i < 6; i++) {
    double flow = 1.5 * slip / mises * over[i];
    s->plastic[i] += flow;
    stress[i] -= 2 * shear * flow;
  }
  return true;
}

FF_FN void item(ff_item it) {
  int64_t steps = it.stress_sum_len / 6;
  const double *given = NULL;
#ifdef FF_HAS_strain
  if (it.strain_len) given = it.strain;
  if (given && it.strain_len != 6 * steps) { ff_fail(&it, WRONG_STEPS); return; }
#endif
  if (it.stress_len && it.stress_len != 6 * steps) { ff_fail(&it, WRONG_STEPS); return; }

  /* Without a given history: one cycle of 1% tension and compression, scattered in all components. */
  double peak[6] = {0.01, -0.005, -0.005, 0, 0, 0};
  for (int i = 0; i < 6; i++) peak[i] += 0.004 * (ff_uniform(&it) - 0.5);

  state s = {{0}, 0};
  for (int64_t step = 0; step < steps; step++) {
    double t = 4.0 * (step + 1) / steps, load = fabs(fabs(t - 1) - 2) - 1;
    double strain[6], stress[6];
    for (int i = 0; i < 6; i++) strain[i] = given ? given[6 * step + i] : load * peak[i];
    if (!update(&it, &s, strain, stress)) { ff_fail(&it, NO_CONVERGENCE); return; }
    for (int i = 0; i < 6; i++) {
      if (it.stress_len) it.stress[6 * step + i] = stress[i];
      ff_tally(it.stress_sum, 6 * step + i, stress[i]);
    }
  }
}
