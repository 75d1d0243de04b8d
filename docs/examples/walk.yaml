# One clip, on the whole body. `magail data deepmimic` downloads it.
env: Character
algo: iccgan
discriminators:
  body:
    clips: data/deepmimic/humanoid3d_walk.txt
