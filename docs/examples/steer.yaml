# Stand, walk and run as commanded. `magail data accad` downloads the clips, for --expert.
env: CharacterHeading
env_kwargs: {speeds: [0, 3]}
algo: amp
steps: 8M
mirror: true
