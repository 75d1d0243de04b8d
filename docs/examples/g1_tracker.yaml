# How weights/g1_tracker.pth was trained: more envs and wider networks than one clip needs, and
# noise that falls only slowly. Pass the robot as --body, and the clips as --expert.
env: Robot
algo: track
clip_fps: 60
steps: 40M
num_envs: 768
minibatch_size: 1536
hidden: [512, 256, 128]
episode_steps: 500
policy_average: 0.98
std_half_life: 50M
entropy_coef: 0.008
select: last
eval_every: 10M
trial_episodes: 0
