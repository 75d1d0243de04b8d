# Punch while walking in a commanded direction. `magail data deepmimic` downloads the clips.
env: CharacterHeading
algo: iccgan
steps: 3.5M
discriminators:
  upper:
    clips: data/deepmimic/humanoid3d_punch.txt
    key_links: [head, "*arm", "*hand"]
    parent_link: torso
  lower:
    clips: data/deepmimic/humanoid3d_walk.txt
    key_links: [pelvis, torso, "*thigh", "*shin", "*foot"]
    playback_speed: [0.8, 1.2]
