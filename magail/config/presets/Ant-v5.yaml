all:
  extends: Hopper-v5
  steps: 1.5M
  eval_every: 250k

# States do not show a leg that pushes against its joint limit, so the copy would waste effort.
magail:
  extends: Hopper-v5
  steps: 2M
  num_envs: 256
  kl_target: 0.03
  std_half_life: 1.5M
  epoch_disc: 2
  disc_penalty_half_life: 400k
  disc_penalty_min: 0.1
  effort_coef: 0.03
  refine_from: 800k
  confirm_episodes: 6
