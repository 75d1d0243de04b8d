# A tracker for a data set of clips. Pass the robot as --body, and the clips as --expert.
env: Robot
algo: track
steps: 32M
eval_every: 4M
trial_episodes: 0

# More envs and wider networks than one clip needs.
num_envs: 768
minibatch_size: 1536
hidden: [512, 256, 128]

# Staying up comes first.
may_skip_moves: true
fall_penalty: 40
push_speed: 0.55
episode_steps: 300

# The noise falls only slowly, and so does the size of an update.
std_half_life: 60M
entropy_coef: 0.008
kl_half_life: 20M
policy_average: 0.985
