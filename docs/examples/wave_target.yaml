# Wave while walking to a target. `magail data cmu` and `magail data deepmimic` download the clips.
env: CharacterTarget
algo: iccgan
discriminators:
  upper:
    clips: data/cmu/141_16.bvh
    key_links: [torso, head, "*arm", "*hand"]
    parent_link: pelvis
  lower:
    clips: data/deepmimic/humanoid3d_walk.txt
    key_links: [pelvis, "*thigh", "*shin", "*foot"]
    playback_speed: [0.9, 1.1]
