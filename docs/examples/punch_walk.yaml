# Punch while walking in a commanded direction. `magail data deepmimic` downloads the clips.
env: CharacterHeading
algo: iccgan
steps: 3.5M
discriminators:
  upper:
    # The blow and its return. A policy would hold either of the clip's two pauses for good.
    clips:
      - data/deepmimic/humanoid3d_punch.txt@0.6-0.9
      - data/deepmimic/humanoid3d_punch.txt@1.55-1.95
    key_links: [head, "*arm", "*hand"]
    parent_link: torso
  lower:
    clips: data/deepmimic/humanoid3d_walk.txt
    key_links: [pelvis, torso, "*thigh", "*shin", "*foot"]
    playback_speed: [0.8, 1.2]
