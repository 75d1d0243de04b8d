# Settings that learn in any env. Each other file here is for the env whose name it has, and
# Gymnasium.yaml for an env that has none.
#
# A file has a section for `all` methods, and one for each method that needs more. Sections apply
# in this order, over the options' defaults: `all`, those of a method's bases (gail builds on
# magail), its own, and last `published`, if that was asked for. `magail-alone` is for MAGAIL and
# users' subclasses of it, and not for the methods built on it. Each section of this file applies
# just before the env's section of that name, and a method's `defaults` just before its own section.
#
# A section with `extends: ENV` starts from the section of the same name in ENV.yaml.

# Many experts hold their actuators at the limits, which a strong bounds penalty forbids.
all:
  minibatch_size: 256
  hidden: [128, 128]
  bounds_coef: 0.01

magail:
  opening_start_prob: 0.5
  disc_coef: 1
  disc_grad_penalty: 1
  disc_penalty_half_life: 150k
  disc_penalty_min: 0.1
  disc_logit_reg: 0.01
  disc_weight_decay: 1e-4
  lr_disc: 3e-4
  epoch_disc: 8
  batch_size: 512

gail:
  task_weight: 0
  imitation_weight: 1

# AIRL's reward must outweigh the entropy in its logit, and a strong penalty keeps it too small.
airl:
  task_weight: 0
  imitation_weight: 1
  absorbing: true
  disc_grad_penalty: 0.3
  disc_penalty_half_life: 100k
  disc_penalty_min: 0.01

amp:
  balance_rewards: false
  disc_penalty_half_life: 0

iccgan:
  gamma: 0.95
  expert_start_prob: 0.7
  disc_gru: 64
  disc_hidden: [64]
  lr_disc: 5e-4
  epoch_disc: 3
  batch_size: 128
  terminate_reward: -10

bc:
  steps: 1M
  eval_every: 250k
  minibatch_size: 256
  lr_actor: 1e-3

# For `--preset published`: ICCGAN as Xu et al. sized it for a GPU.
published:
  steps: 200M
  optimizer: adam
  num_envs: 512
  rollout_steps: 8
  minibatch_size: 256
  epoch_ppo: 5
  gamma: 0.95
  gae_lambda: 0.95
  lr_actor: 5e-6
  lr_critic: 1e-4
  kl_target: 0
  observe: links
  history: 4
  gru: 256
  hidden: [1024, 512]
  rehearse: 0
  disc_gru: 256
  disc_hidden: [256, 128]
  terminate_reward: -1

# For `--preset paper`, which also turns off every aid of ../aids.py. A method's own section of this
# name has its discriminator as it was published.
paper:
  physics: exact
  refine_from: 0
  rehearse_coef: 0
  excuse_pushes: false
  overlap_disc: false
  disc_optimizer: same
  disc_speed_gain: 1
  patience: 0

paper-magail-alone:
  lr_critic: 1e-3  # a preset's may be one that only SOAP can take
  disc_coef: 20
  disc_grad_penalty: 0.1
  disc_logit_reg: 0.25
  disc_weight_decay: 5e-4
  lr_disc: 1e-3
  epoch_disc: 50
  batch_size: 1000

paper-gail: &plain_cross_entropy
  disc_coef: 1
  disc_grad_penalty: 0
  disc_logit_reg: 0
  disc_weight_decay: 0

paper-airl: *plain_cross_entropy

paper-amp:
  epoch_disc: 8
  batch_size: 512
