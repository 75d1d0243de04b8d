all:
  steps: 4.99M
  num_envs: 256
  rollout_steps: 16
  minibatch_size: 1024
  hidden: [256, 128]
  gamma: 0.98
  gae_lambda: 0.9
  kl_target: 0.04
  log_std: -1
  policy_average: 0.95
  episode_steps: 300
  eval_every: 250k
  eval_episodes: 2
  confirm_episodes: 18

magail:
  # Short episodes keep standing starts common. With long ones, the policy forgets them.
  episode_steps: 200
  expert_start_prob: 0.5
  gamma: 0.99
  std_half_life: 6M
  epoch_disc: 4
  overlap_disc: true
  disc_penalty_half_life: 500k

magail-alone:
  steps: 3M
  patience: 300k
  optimizer: soap
  disc_optimizer: adam  # SOAP makes it sharp too soon
  hidden: [128, 128]
  minibatch_size: 512
  epoch_ppo: 2
  epoch_disc: 2
  lr_critic: 5e-3  # the policy learns no sooner than its critic follows it
  lr_actor_max: 4e-3
  gae_lambda: 0.92
  kl_target: 0.045
  clip_eps: 0.3
  episode_steps: 240
  expert_start_prob: 0.7
  disc_penalty_half_life: 1M
  disc_speed_gain: 3
  # Less noise lets it run faster, but with much less it cannot learn to recover.
  log_std: -0.9
  std_half_life: 1.3M
  std_floor: 0.2
  # First it learns to stay up, cheaply.
  rehearse: 15k
  rehearse_coef: 10
  rehearse_half_life: 250k
  hold_actions: 2
  hold_until: 800k
  # Then it learns the true physics, and not to trip while it gathers speed.
  refine_from: 800k
  fall_penalty: 10
  push_speed: 0.25
  start_noise: 0.03
  eval_every: 100k
  confirm_episodes: 0
  trial_episodes: 120
  trial_steps: 400
