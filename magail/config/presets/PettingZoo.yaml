# For every PettingZoo env.

all:
  steps: 500k
  optimizer: soap
  num_envs: 32
  rollout_steps: 32
  minibatch_size: 512
  epoch_ppo: 3
  gamma: 0.95
  gae_lambda: 0.9
  kl_target: 0.02
  policy_average: 0.95
  eval_every: 25k
  eval_episodes: 50

# Most of the score comes from pretraining, so what follows must not shake it.
magail:
  steps: 200k
  hidden: [128, 128, 128]
  gamma: 0.9
  kl_target: 0.01
  log_std: -1.5
  symmetries: true
  rehearse: 150k
  rehearse_coef: 3
  disc_optimizer: adam
  disc_hidden: [128, 64]
  disc_grad_penalty: 0.5
  lr_disc: 1e-3
  epoch_disc: 4

bc:
  optimizer: soap
  eval_every: 100k
  hidden: [128, 128, 128]
  symmetries: true
