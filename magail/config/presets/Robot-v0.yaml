all:
  steps: 5M
  optimizer: soap
  num_envs: 384
  rollout_steps: 12
  minibatch_size: 1152
  epoch_ppo: 2
  hidden: [256, 128]
  gamma: 0.98
  gae_lambda: 0.9
  kl_target: 0.06
  policy_average: 0.95
  episode_steps: 250
  eval_every: 500k
  eval_episodes: 6
  trial_episodes: 12
  random_friction: 0.4
  random_mass: 0.1
  random_com: 0.02
  random_gains: 0.1
  random_guesses: 2
  random_joint_zero: 0.01
  sensor_noise: 0.5
  action_delay: 0.015
  push_speed: 0.4
  excuse_pushes: true
  start_noise: 0.02
  action_rate_coef: 0.05
  joint_limit_coef: 0.5

track:
  standing_ends: true
  random_softness: 1
  eval_every: 1M
  # The critic sees everything, so its values say more than the noisy steps that follow an action.
  gae_lambda: 0.7
  kl_target: 0.04
  clip_eps: 0.25
  lr_critic: 3e-3
  critic_weight_decay: 0.1
  # With less noise it does not find the step that saves a fall, and stops learning to balance.
  log_std: -0.7
  std_half_life: 2.5M
  std_floor: 0.25
  entropy_coef: 0.005
  fall_penalty: 20
  action_rate_coef: 0.02

# Its learned reward has another scale than that of `track`.
add:
  extends: Character-v0
  steps: 10M
  gamma: 0.985
  gae_lambda: 0.91
  kl_target: 0.055
  clip_eps: 0.2
  lr_critic: 1e-3
  critic_weight_decay: 0
  fall_penalty: 0
  action_rate_coef: 0.025

magail:
  steps: 10M
  expert_start_prob: 0.7
  disc_optimizer: adam
  epoch_disc: 2
  std_half_life: 4M

# Pretraining gives the clips' gait, and the penalty keeps it. With a long horizon, standing still
# is safer than that gait for millions of steps.
amp:
  steps: 6M
  hidden: [128, 128]
  gamma: 0.96
  log_std: -1.2
  rehearse: 30k
  rehearse_coef: 1
  cadence_coef: 0.3
  eval_episodes: 8
  trial_episodes: 0
  lr_disc: 3e-4
  task_weight: 0.7
  imitation_weight: 0.3
