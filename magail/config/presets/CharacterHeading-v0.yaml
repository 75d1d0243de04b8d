all:
  extends: CharacterTarget-v0

magail:
  extends: CharacterTarget-v0
  speed_error_coef: 0.2
  vary_speed: true

amp:
  fall_penalty: 5
  gamma: 0.97
  lr_disc: 3e-4
  rehearse: 60k
  rehearse_coef: 2
  rehearse_half_life: 1M
  policy_average: 0.95
  std_half_life: 5M
  disc_grad_penalty: 10

iccgan:
  extends: Character-v0

published:
  terminate_reward: -25
