all:
  extends: Character-v0
  steps: 7.5M
  eval_every: 500k
  eval_episodes: 10
  confirm_episodes: 10

# A discriminator alone lets a policy settle for short, quick steps.
magail:
  extends: Character-v0
  task_weight: 0.5
  imitation_weight: 0.5
  cadence_coef: 0.5

iccgan:
  extends: Character-v0

published:
  terminate_reward: -25
