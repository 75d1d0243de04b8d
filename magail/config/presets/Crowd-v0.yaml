all:
  extends: PettingZoo
  steps: 1.5M
  num_envs: 512
  rollout_steps: 16
  minibatch_size: 1024
  epoch_ppo: 2
  hidden: [128, 64]
  gamma: 0.9
  log_std: -2
  eval_every: 250k

# Nobody in a short recording stands still for minutes, so cloning must go on teaching that.
magail:
  disc_optimizer: adam
  disc_hidden: [128, 64]
  disc_grad_penalty: 0.5
  lr_disc: 1e-3
  epoch_disc: 4
  rehearse: 100k
  rehearse_coef: 8
  rehearse_half_life: 100M
  balance_rewards: false
  task_weight: 20
  imitation_weight: 1

gail:
  task_weight: 20
