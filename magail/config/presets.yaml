# Settings that learn, by env and then by method. They override the defaults of the config classes.
# `all` applies first, then a method's bases (gail builds on magail), then the method itself
# (magail-alone is for MAGAIL and users' subclasses of it, and not for the methods built on it);
# at each of those stages `any` applies before the env's own section. A method's `defaults`, which
# stand in its module, apply just before its own stage.

any:
  # Many experts hold their actuators at the limits, which a strong bounds penalty forbids.
  all: {minibatch_size: 256, hidden: [128, 128], bounds_coef: 0.01}
  magail:
    disc_coef: 1
    disc_grad_penalty: 1
    disc_penalty_half_life: 150k
    disc_penalty_min: 0.1
    disc_logit_reg: 0.01
    disc_weight_decay: 1e-4
    lr_disc: 3e-4
    epoch_disc: 8
    batch_size: 512
  gail: {task_weight: 0, imitation_weight: 1}
  # AIRL's reward must outweigh the entropy in its logit, and a strong penalty keeps it too small.
  airl:
    task_weight: 0
    imitation_weight: 1
    absorbing: true
    disc_grad_penalty: 0.3
    disc_penalty_half_life: 100k
    disc_penalty_min: 0.01
  amp: {balance_rewards: false, disc_penalty_half_life: 0}
  iccgan:
    gamma: 0.95
    expert_start_prob: 0.7
    disc_gru: 64
    disc_hidden: [64]
    lr_disc: 5e-4
    epoch_disc: 3
    batch_size: 128
    terminate_reward: -10
  bc: {steps: 1M, eval_every: 250k, minibatch_size: 256, lr_actor: 1e-3}

Humanoid-v5:
  all: &humanoid
    steps: 4.99M
    num_envs: 256
    rollout_steps: 16
    minibatch_size: 1024
    hidden: [256, 128]
    gamma: 0.98
    gae_lambda: 0.9
    kl_target: 0.04
    log_std: -1
    policy_average: 0.95
    episode_steps: 300
    eval_every: 250k
    eval_episodes: 2
    confirm_episodes: 18
  magail:
    # Short episodes keep standing starts common. With long ones, the policy forgets them.
    episode_steps: 200
    expert_start_prob: 0.5
    gamma: 0.99
    std_half_life: 6M
    epoch_disc: 4
    overlap_disc: true
    disc_penalty_half_life: 500k
  magail-alone:
    steps: 3M
    patience: 500k
    optimizer: soap
    disc_optimizer: adam  # SOAP makes it sharp too soon
    hidden: [128, 128]
    minibatch_size: 512
    epoch_ppo: 2
    epoch_disc: 2
    gae_lambda: 0.92
    kl_target: 0.03
    episode_steps: 240
    expert_start_prob: 0.7
    disc_penalty_half_life: 1M
    # Less noise lets it run faster, but with much less it cannot learn to recover.
    log_std: -0.5
    std_half_life: 1.3M
    std_floor: 0.2
    # First it learns to stay up, cheaply.
    rehearse: 10k
    rehearse_coef: 1
    rehearse_half_life: 500k
    hold_actions: 2
    hold_until: 1.5M
    # Then it learns the true physics, and not to trip while it gathers speed.
    refine_from: 1.5M
    fall_penalty: 10
    push_speed: 0.25
    start_noise: 0.03
    eval_every: 200k
    confirm_episodes: 2
    trial_episodes: 120
    trial_steps: 400

HumanoidDirection-v0:
  all:
    <<: *humanoid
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

Hopper-v5:
  all: &planar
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
  magail: &planar_imitation
    expert_start_prob: 0.5
    disc_optimizer: adam
    disc_hidden: [128, 64]
    disc_grad_penalty: 0.5
    lr_disc: 1e-3
    epoch_disc: 4
    batch_size: 256

HalfCheetah-v5:
  all: {<<: *planar, steps: 400k}
  magail: *planar_imitation

Walker2d-v5:
  all: {<<: *planar, steps: 1M, gamma: 0.99, log_std: -0.7}
  # It stays up early, and then takes long, a sharp discriminator and little noise to gain speed.
  magail:
    <<: *planar_imitation
    steps: 2.5M
    disc_speed_gain: 4
    num_envs: 256
    kl_target: 0.03
    episode_steps: 500
    expert_start_prob: 0.7
    log_std: -0.5
    std_half_life: 1.2M
    epoch_disc: 2
    disc_penalty_half_life: 300k
    disc_penalty_min: 0.02
    refine_from: 1.5M
    eval_every: 125k
    confirm_episodes: 8
  gail: {rehearse: 8k, rehearse_coef: 1, rehearse_half_life: 600k}
  # With the settings above, AIRL forgets how to start from standing.
  airl:
    steps: 1M
    optimizer: adam
    num_envs: 128
    epoch_ppo: 4
    kl_target: 0.02
    episode_steps: 400
    expert_start_prob: 0.5
    log_std: -0.7
    std_half_life: 0
    epoch_disc: 4
    disc_speed_gain: 1
    refine_from: 0
    eval_every: 100k

Ant-v5:
  all: {<<: *planar, steps: 1.5M, eval_every: 250k}
  # States do not show a leg that pushes against its joint limit, so the copy would waste effort.
  magail:
    <<: *planar_imitation
    steps: 2M
    num_envs: 256
    kl_target: 0.03
    std_half_life: 1.5M
    epoch_disc: 2
    disc_penalty_half_life: 400k
    disc_penalty_min: 0.1
    effort_coef: 0.03
    refine_from: 800k
    confirm_episodes: 6

Character-v0:
  all: &character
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
  magail: &clips
    expert_start_prob: 0.7
    rehearse: 20k
    task_weight: 0
    imitation_weight: 1
    disc_optimizer: adam
    epoch_disc: 2
  amp: &style {gamma: 0.97, lr_disc: 3e-4, std_half_life: 4M}
  iccgan: &parts {rehearse: 20k, disc_optimizer: adam, epoch_disc: 2}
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
  add: &add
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

CharacterTarget-v0:
  all: &steered {<<: *character, steps: 7.5M, eval_every: 500k, eval_episodes: 10, confirm_episodes: 10}
  # A discriminator alone lets a policy settle for short, quick steps.
  magail: &gait {<<: *clips, task_weight: 0.5, imitation_weight: 0.5, cadence_coef: 0.5}
  iccgan: *parts

CharacterHeading-v0:
  all: *steered
  magail: {<<: *gait, speed_error_coef: 0.2, vary_speed: true}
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
  iccgan: *parts

Robot-v0:
  all:
    steps: 5M
    optimizer: soap
    num_envs: 384
    rollout_steps: 12
    minibatch_size: 1152
    epoch_ppo: 2
    hidden: [256, 128]
    gamma: 0.98
    gae_lambda: 0.9
    kl_target: 0.06
    policy_average: 0.95
    episode_steps: 250
    eval_every: 500k
    eval_episodes: 2
    trial_episodes: 12
    random_friction: 0.4
    random_mass: 0.1
    random_com: 0.02
    random_gains: 0.1
    random_joint_zero: 0.01
    sensor_noise: 0.5
    action_delay: 0.015
    push_speed: 0.4
    excuse_pushes: true
    start_noise: 0.02
    action_rate_coef: 0.05
    joint_limit_coef: 0.5
  track: {gamma: 0.985, gae_lambda: 0.91, kl_target: 0.055, log_std: -1.1, std_half_life: 2.5M}
  add: {<<: *add, steps: 10M}
  magail: {steps: 10M, expert_start_prob: 0.7, disc_optimizer: adam, epoch_disc: 2, std_half_life: 4M}
  # Rehearsal gives the clips' gait, and the penalty keeps it. With a long horizon, standing still
  # is safer than that gait for millions of steps.
  amp:
    steps: 6M
    hidden: [128, 128]
    gamma: 0.96
    log_std: -1.2
    rehearse: 30k
    rehearse_coef: 1
    cadence_coef: 0.3
    eval_episodes: 8
    trial_episodes: 0
    lr_disc: 3e-4
    task_weight: 0.7
    imitation_weight: 0.3

# Any PettingZoo env.
PettingZoo:
  all: &teams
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
  # Most of the score comes from rehearsal, so what follows must not shake it.
  magail:
    steps: 200k
    hidden: [128, 128, 128]
    gamma: 0.9
    kl_target: 0.01
    log_std: -1.5
    symmetries: true
    rehearse: 150k
    rehearse_coef: 3
    <<: &team_disc
      disc_optimizer: adam
      disc_hidden: [128, 64]
      disc_grad_penalty: 0.5
      lr_disc: 1e-3
      epoch_disc: 4
  bc: {optimizer: soap, eval_every: 100k, hidden: [128, 128, 128], symmetries: true}

Crowd-v0:
  all:
    <<: *teams
    steps: 1.5M
    num_envs: 512
    rollout_steps: 16
    minibatch_size: 1024
    epoch_ppo: 2
    hidden: [128, 64]
    gamma: 0.9
    log_std: -2
    eval_every: 250k
  # Nobody in a short recording stands still for minutes, so rehearsal must go on teaching that.
  magail:
    <<: *team_disc
    rehearse: 100k
    rehearse_coef: 8
    rehearse_half_life: 100M
    balance_rewards: false
    task_weight: 20
    imitation_weight: 1
  gail: {task_weight: 20}

# `--preset published`: ICCGAN as Xu et al. sized it for a GPU. It applies last, over ICCGAN's `defaults`.
published:
  all:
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
  CharacterHeading-v0: {terminate_reward: -25}
  CharacterTarget-v0: {terminate_reward: -25}
