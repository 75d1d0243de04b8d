all:
  extends: Humanoid-v5
  steps: 4M
  bounds_coef: 1
  policy_average: 0.9
  episode_steps: 250
  eval_episodes: 4
  confirm_episodes: 12

magail:
  expert_start_prob: 0.5
  mirror: true
  epoch_disc: 3

# On this short body people walk at 1.06 m/s, and the task asks for 1.4. A sharper discriminator
# straightens the gait, but one that is sharp too early keeps it from learning to stay up.
amp:
  steps: 4.99M
  optimizer: soap
  disc_optimizer: adam
  epoch_ppo: 2
  epoch_disc: 2
  policy_average: 0.95
  speed_error_coef: 0.4
  cadence_coef: 0.46
  fall_penalty: 20
  trial_episodes: 80
  trial_steps: 500
  refine_from: 3.5M
  capture_speed: 1.3
  gamma: 0.99
  std_half_life: 5M
  disc_penalty_half_life: 1M
  disc_penalty_min: 2
