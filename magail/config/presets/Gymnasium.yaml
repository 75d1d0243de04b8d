# For every Gymnasium env that has no file of its own. DAC, the default there, needs nothing.

magail-alone: &cloning
  rehearse: 30k
  rehearse_coef: 1
  rehearse_half_life: 50k

gail: *cloning
