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
