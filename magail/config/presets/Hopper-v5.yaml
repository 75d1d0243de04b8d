all:
  steps: 800k
  optimizer: soap
  num_envs: 128
  rollout_steps: 16
  minibatch_size: 512
  epoch_ppo: 2
  hidden: [128, 64]
  gamma: 0.98
  gae_lambda: 0.9
  kl_target: 0.02
  log_std: -1
  policy_average: 0.95
  episode_steps: 400
  eval_every: 100k
  eval_episodes: 2
  confirm_episodes: 8

magail:
  expert_start_prob: 0.5
  disc_optimizer: adam
  disc_hidden: [128, 64]
  disc_grad_penalty: 0.5
  lr_disc: 1e-3
  epoch_disc: 4
  batch_size: 256
