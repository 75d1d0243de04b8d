all:
  extends: Hopper-v5
  steps: 1M
  gamma: 0.99
  log_std: -0.7

# It stays up early, and then takes long, a sharp discriminator and little noise to gain speed.
magail:
  extends: Hopper-v5
  steps: 2.5M
  disc_speed_gain: 4
  num_envs: 256
  kl_target: 0.03
  episode_steps: 500
  expert_start_prob: 0.7
  log_std: -0.5
  std_half_life: 1.2M
  epoch_disc: 2
  disc_penalty_half_life: 300k
  disc_penalty_min: 0.02
  refine_from: 1.5M
  eval_every: 125k
  confirm_episodes: 8

gail:
  rehearse: 8k
  rehearse_coef: 1
  rehearse_half_life: 600k

# With the settings above, AIRL forgets how to start from standing.
airl:
  steps: 1M
  optimizer: adam
  num_envs: 128
  epoch_ppo: 4
  kl_target: 0.02
  episode_steps: 400
  expert_start_prob: 0.5
  log_std: -0.7
  std_half_life: 0
  epoch_disc: 4
  disc_speed_gain: 1
  refine_from: 0
  eval_every: 100k
