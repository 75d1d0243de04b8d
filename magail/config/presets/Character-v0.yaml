all:
  steps: 2.5M
  optimizer: soap
  num_envs: 256
  rollout_steps: 16
  minibatch_size: 1024
  epoch_ppo: 2
  hidden: [256, 128]
  gamma: 0.95
  gae_lambda: 0.9
  kl_target: 0.05
  log_std: -1.4
  episode_steps: 200
  policy_average: 0.9
  eval_every: 250k
  eval_episodes: 4
  confirm_episodes: 6

magail:
  expert_start_prob: 0.7
  rehearse: 20k
  task_weight: 0
  imitation_weight: 1
  disc_optimizer: adam
  epoch_disc: 2

amp:
  gamma: 0.97
  lr_disc: 3e-4
  std_half_life: 4M

iccgan:
  rehearse: 20k
  disc_optimizer: adam
  epoch_disc: 2

track:
  steps: 3M
  num_envs: 384
  rollout_steps: 12
  minibatch_size: 1152
  gamma: 0.97
  kl_target: 0.06
  log_std: -0.3
  std_half_life: 2M
  policy_average: 0.95
  eval_episodes: 20
  action_rate_coef: 0.01

add:
  steps: 5M
  task_weight: 0
  imitation_weight: 1
  disc_optimizer: adam
  disc_hidden: [128, 64]
  disc_coef: 1
  disc_grad_penalty: 2
  disc_logit_reg: 0.01
  disc_weight_decay: 1e-4
  lr_disc: 5e-4
  epoch_disc: 2
  batch_size: 512
  replay_size: 50k
