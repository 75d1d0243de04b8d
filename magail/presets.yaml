# Settings that learn, by env and then by method. They override the defaults of the config classes.
# `all` applies first, then a method's bases (gail builds on magail), then the method itself;
# at each of those stages `any` applies before the env's own section.

any:
  all: {minibatch_size: 256, hidden: [128, 128]}
  magail:
    disc_coef: 1
    disc_grad_penalty: 1
    disc_logit_reg: 0.01
    disc_weight_decay: 1e-4
    lr_disc: 3e-4
    epoch_disc: 8
    batch_size: 512
  gail: {task_weight: 0, imitation_weight: 1}
  airl: {task_weight: 0, imitation_weight: 1, absorbing: true}
  amp:
    disc_grad_penalty: 5
    disc_logit_reg: 0
    disc_weight_decay: 0
    disc_score_reg: 1e-4
    disc_max_grad_norm: 1
    lr_disc: 1e-4
    replay_size: 100k
  bc: {steps: 1M, eval_every: 250k, minibatch_size: 256, lr_actor: 1e-3}

Humanoid-v5:
  all:
    steps: 5M
    num_envs: 256
    rollout_steps: 32
    minibatch_size: 1024
    hidden: [256, 128]
    eval_every: 400k
    eval_episodes: 6
  ppo: {episode_steps: 500}
  magail: {episode_steps: 200, expert_start_prob: 0.5}

Hopper-v5: &planar
  all:
    steps: 2M
    num_envs: 128
    rollout_steps: 16
    minibatch_size: 512
    hidden: [128, 64]
    gamma: 0.98
    gae_lambda: 0.9
    kl_target: 0.02
    log_std: -1
    episode_steps: 250
    eval_every: 200k
    eval_episodes: 4
  magail: {expert_start_prob: 0.5, disc_hidden: [128, 64], epoch_disc: 4, batch_size: 256, disc_grad_penalty: 0.3, lr_disc: 1e-3}
Walker2d-v5: *planar
HalfCheetah-v5: *planar
Ant-v5: *planar

HumanoidDirection-v0:
  all:
    steps: 10M
    num_envs: 256
    rollout_steps: 16
    minibatch_size: 1024
    hidden: [256, 128]
    gamma: 0.98
    gae_lambda: 0.9
    kl_target: 0.04
    log_std: -1
    episode_steps: 250
    eval_every: 500k
    eval_episodes: 6
  magail: {expert_start_prob: 0.5, balance_rewards: false, mirror: true, epoch_disc: 3}
