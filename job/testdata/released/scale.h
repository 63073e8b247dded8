FF_FN double scaled(double x, double gain) { return x * gain; }
