version: 1
motions:
  - {file: clip.npz, weight: 2}
