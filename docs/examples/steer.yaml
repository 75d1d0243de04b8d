# Stand, walk and run as commanded. `magail data accad` downloads the clips, for --expert.
env: CharacterHeading
env_kwargs: {speeds: [0, 3]}
algo: amp
steps: 8M
mirror: true
vary_speed: true
speed_error_coef: 0.2
cadence_coef: 0.5
fall_penalty: 5
gamma: 0.97
lr_disc: 3.0e-4
rehearse: 60k
rehearse_coef: 2
rehearse_half_life: 1M
policy_average: 0.95
std_half_life: 5M
disc_grad_penalty: 10
