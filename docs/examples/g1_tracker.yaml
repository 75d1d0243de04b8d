# A tracker for a data set of clips: more envs and wider networks than one clip needs, and noise
# that falls only slowly. Pass the robot as --body, and the clips as --expert.
env: Robot
algo: track
clip_fps: 60
steps: 30M
num_envs: 768
minibatch_size: 1536
hidden: [512, 256, 128]
episode_steps: 500
policy_average: 0.98
std_half_life: 50M
entropy_coef: 0.008
eval_every: 2M
trial_episodes: 0
