# Walk or run, as the commanded speed asks. `magail data deepmimic` downloads the clips.
env: CharacterHeading
env_kwargs: {speeds: [0.8, 3.6]}
algo: iccgan
steps: 3.5M
discriminators:
  walk:
    clips: data/deepmimic/humanoid3d_walk.txt
    playback_speed: [0.8, 1.5]
    commanded_speed: [0, 1.8]
  run:
    clips: data/deepmimic/humanoid3d_run.txt
    playback_speed: [0.6, 1.1]
    commanded_speed: [1.8, 10]
